"""The loop: large nodes split a batch at a time from histograms, small ones as whole subtrees."""

from typing import NamedTuple

import numpy as np

from gputree.backend import Backend
from gputree.engine.draws import hashed
from gputree.engine.leaves import WEIGHT
from gputree.engine.records import EXTENT, NODE, NONE, Rules, join_records
from gputree.engine.subtree import may_split
from gputree.grow.assemble import assemble
from gputree.grow.histograms import Histograms
from gputree.grow.ledger import Ledger
from gputree.grow.splitting import Refined, partition, pieces_for, refine
from gputree.tree import Tree

# These four shape the tree, so they are the same on every device. No node that is searched exactly
# may exceed subtree.MAX_SUBTREE_ROWS.
EXACT_TABLE_ROWS = 5000  # a table up to this size is searched exactly throughout
EXACT_NODE_ROWS = 1024  # and so is a node up to this size, or more among many classes
ZOOM_RATIO = 16  # a child left with this fraction of its split feature's bins is binned again
REFRAME_RATIO = 256  # and one left with this fraction of its frame gets its own

_GAIN_TOLERANCE = 1e-6  # a gain equal to the limit passes, though its targets were rounded


class Growth(NamedTuple):
    """What the grower needs beyond the rules."""

    n_entries: int
    extent: tuple[float, float, float]
    seed: int
    n_bins: int
    max_leaves: int | None
    min_impurity_decrease: float


def grow_tree(backend: Backend, rules: Rules, growth: Growth) -> Tree:
    ledger = Ledger(_least_gain(backend, rules, growth), growth.max_leaves)
    root = np.array(
        [(0, growth.n_entries, 0, growth.seed, NONE, 0, NONE, 0, np.inf, *growth.extent)], NODE
    )
    small = root
    if not may_split(rules, growth.n_entries, 0, *growth.extent[:2]):
        small = root[:0]
    elif growth.n_entries > EXACT_TABLE_ROWS:
        small = _LargeNodes(backend, rules, growth, ledger).split_all(root)
        small = small[small["priority"] >= ledger.min_gain]
        small = small[np.argsort(-small["size"], kind="stable")]
    if len(small):
        ledger.add_subtrees(small, *backend.grow_subtrees(small, ledger.min_gain))
    return assemble(backend, rules, ledger.final_splits(), growth.n_entries)


def _least_gain(backend: Backend, rules: Rules, growth: Growth) -> float:
    if not growth.min_impurity_decrease:
        return 0.0
    summary = backend.summarize_leaves(np.array([0, growth.n_entries]))[0]
    weight = summary.sum() if rules.n_classes else summary[WEIGHT]
    decrease = growth.min_impurity_decrease / rules.target_unit / rules.target_unit
    return float(weight) * decrease * (1 - _GAIN_TOLERANCE)


class _LargeNodes:
    def __init__(self, backend: Backend, rules: Rules, growth: Growth, ledger: Ledger) -> None:
        self.backend, self.rules, self.ledger, self.n_bins = backend, rules, ledger, growth.n_bins
        # A histogram's cost grows with the classes, and exact search's does not.
        self.exact_rows = min(EXACT_NODE_ROWS * max(8, rules.n_classes) // 8, EXACT_TABLE_ROWS)
        most_open = min(growth.n_entries // self.exact_rows, 1 << min(rules.max_depth - 1, 31))
        self.histograms = Histograms(backend, rules, growth.n_bins, max(1, most_open))
        self.small: list[np.ndarray] = []

    def split_all(self, waiting: np.ndarray) -> np.ndarray:
        """Split until only small nodes are open, and return those."""
        size = self.histograms.batch_size
        while len(waiting):
            batch, waiting = waiting[-size:], waiting[:-size]
            batch = self._keep(batch, batch["priority"] >= self.ledger.min_gain)
            if len(batch):
                waiting = join_records([waiting, self._split(batch)], NODE)
        return join_records(self.small, NODE)

    def _keep(self, nodes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        self.histograms.release(nodes["slot"][~wanted])
        return nodes[wanted]

    def _split(self, nodes: np.ndarray) -> np.ndarray:
        """Split a batch. Returns the large nodes that it leaves open."""
        cuts = self._find_cuts(nodes)
        found = cuts["feature"] != NONE
        nodes, cuts = self._keep(nodes, found), cuts[found]
        if not len(nodes):
            return nodes
        refined = refine(self.backend, nodes, cuts)
        again = nodes[cuts["gain"] < 0]  # the bin that a cut stood in for had no legal cut
        again["legal_only"], again["slot"] = 1, NONE
        worthwhile = cuts["gain"] >= self.ledger.min_gain
        nodes, cuts = self._keep(nodes, worthwhile), cuts[worthwhile]
        if not len(nodes):
            return again
        if not worthwhile.all():
            refined = refined.only(worthwhile)
        extents = partition(self.backend, nodes, cuts, refined.pieces)
        return join_records([self._open_children(nodes, cuts, refined, extents), again], NODE)

    def _find_cuts(self, nodes: np.ndarray) -> np.ndarray:
        self.histograms.ensure(nodes)
        cuts = self.backend.find_cuts(nodes)
        is_stuck = cuts["feature"] == NONE
        if is_stuck.any():  # the bins may hide differences that finer ones show
            stuck, n_features = nodes[is_stuck], self.rules.n_features
            features = np.tile(np.arange(n_features), len(stuck))
            self._zoom(np.repeat(stuck, n_features), features)
            self.backend.build_histograms(stuck, np.full(len(stuck), NONE))
            cuts[is_stuck] = self.backend.find_cuts(stuck)
        return cuts

    def _zoom(self, nodes: np.ndarray, features: np.ndarray) -> None:
        self.backend.zoom(nodes, features, pieces_for(self.backend, nodes))

    def _open_children(
        self, nodes: np.ndarray, cuts: np.ndarray, refined: Refined, extents: np.ndarray
    ) -> np.ndarray:
        children = _children_of(nodes, cuts, self.ledger.add(nodes, cuts))
        sizes, depths = children["size"], children["depth"]
        is_open = may_split(self.rules, sizes, depths, extents["low"], extents["high"])
        is_large = is_open & (sizes > self.exact_rows)
        spans = np.stack([cuts["low_span"], cuts["high_span"]], axis=1)
        zooms = is_large & refined.is_mixed & (spans <= max(1, self.n_bins // ZOOM_RATIO))
        reframes = ~is_large | _outgrows_frame(self.rules, children, extents)
        self.histograms.hand_down(nodes, children, ~(reframes | zooms))
        for field in EXTENT.fields or ():
            children[field][reframes] = extents[field][reframes]
        if zooms.any():
            self._zoom(children[zooms], cuts["feature"][np.nonzero(zooms)[0]])
        self.small.append(children[is_open & ~is_large])
        return children[is_large]


def _children_of(nodes: np.ndarray, cuts: np.ndarray, split_numbers: np.ndarray) -> np.ndarray:
    """`children[node, branch]`, still in their parent's frame."""
    children = np.repeat(nodes, 2).reshape(-1, 2)
    children["size"][:, 0] = cuts["left_size"]
    children["size"][:, 1] -= cuts["left_size"]
    children["start"][:, 1] += cuts["left_size"]
    children["depth"] += 1
    children["branch"] = (0, 1)
    children["seed"] = hashed(children["seed"], children["branch"])
    children["parent"] = split_numbers[:, None]
    children["slot"], children["legal_only"] = NONE, 0
    children["priority"] = np.minimum(nodes["priority"], cuts["gain"])[:, None]
    return children


def _outgrows_frame(rules: Rules, frames: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Whether a node's weights or targets span so little of its frame that they lose precision."""
    outgrown = extents["heaviest"] < frames["heaviest"] / REFRAME_RATIO
    if not rules.n_classes:
        own, inherited = (each["high"] / 2 - each["low"] / 2 for each in (extents, frames))
        outgrown |= own < inherited / REFRAME_RATIO
    return outgrown
