"""The loop: large nodes split a batch at a time from histograms, small ones as whole subtrees."""

from itertools import accumulate
from typing import Any, NamedTuple, cast

import numpy as np

from gputree.backend import Backend, Solo
from gputree.engine.children import INHERITS, LARGE, SMALL, ZOOMS, Borders, open_child
from gputree.engine.records import (
    MAX_ROWS,
    NODE,
    NONE,
    SPLIT,
    Rules,
    category_counts,
    join_records,
)
from gputree.engine.subsets import NO_SIDES
from gputree.engine.subtree import may_split
from gputree.grow.assemble import assemble
from gputree.grow.categories import Categories
from gputree.grow.histograms import Histograms
from gputree.grow.ledger import Ledger
from gputree.grow.splitting import Refined, partition, pieces_for, refine
from gputree.jit import compiled
from gputree.tree import Tree
from gputree.workers import Workers

# These five shape the tree, so they are the same on every device. No node that is searched exactly
# may exceed 5,461 rows: a GPU sorts one feature of them in 64 KB of shared memory.
EXACT_TABLE_ROWS = 5000  # a table up to this size is searched exactly throughout
EXACT_NODE_ROWS = 1024  # and so is a node up to this size
FEW_CLASSES = 4  # with more classes, that size grows in proportion
ZOOM_RATIO = 16  # a child left with this fraction of its split feature's bins is binned again
REFRAME_RATIO = 256  # and one left with this fraction of its frame gets its own


class Growth(NamedTuple):
    """What the grower needs beyond the rules. The trees' entries lie end to end."""

    sizes: list[int]
    extents: list[tuple[float, float, float, int]]
    seeds: list[int]
    n_bins: int
    max_leaves: int | None


def grow_trees(
    backend: Backend, rules: Rules, growth: Growth, X: Any, workers: Workers
) -> list[Tree]:
    """Their nodes share each call of the backend. `X` is read on the host only for categories."""
    ledger = Ledger(len(growth.sizes), rules.min_gain, growth.max_leaves)
    roots = roots_of(growth)
    roots = roots[may_split(rules, roots["size"], 0, roots["low"], roots["high"])]
    finish_nodes(backend, rules, growth, ledger, roots, workers)
    return assemble(backend, rules, ledger.final_splits(), growth.sizes, X, workers)


def finish_nodes(
    backend: Backend,
    rules: Rules,
    growth: Growth,
    ledger: Ledger,
    nodes: np.ndarray,
    workers: Workers,
) -> None:
    """Enter every split below some open nodes."""
    if not backend.is_exact and (marks := are_large(rules, nodes)).any():
        large = LargeNodes(backend, rules, growth, ledger, workers)
        nodes = join_records([nodes[~marks], large.split_all(nodes[marks])], NODE)
        nodes = nodes[ledger.may_keep(nodes, nodes["priority"])]
    workers.check()
    if len(nodes):
        nodes = nodes[np.argsort(-nodes["size"], kind="stable")] if len(nodes) > 1 else nodes
        ledger.add_subtrees(nodes, *backend.grow_subtrees(nodes, ledger.least_gain()))


def are_large(rules: Rules, nodes: np.ndarray) -> np.ndarray:
    return nodes["size"] > np.where(nodes["depth"], exact_rows(rules), EXACT_TABLE_ROWS)


def exact_rows(rules: Rules) -> int:
    """A histogram's cost grows with the classes, and exact search's does not."""
    return min(EXACT_NODE_ROWS * max(FEW_CLASSES, rules.n_classes) // FEW_CLASSES, EXACT_TABLE_ROWS)


def roots_of(growth: Growth) -> np.ndarray:
    unbounded = np.inf, -np.inf, np.inf, 0, 0
    described = zip(accumulate([0, *growth.sizes]), *growth[:3], strict=False)
    roots = [
        (tree, start, size, 0, seed, NONE, 0, NONE, 0, 0, 0, *unbounded, *extent)
        for tree, (start, size, extent, seed) in enumerate(described)
    ]
    return np.array(roots, NODE)


class LargeNodes:
    def __init__(
        self, backend: Backend, rules: Rules, growth: Growth, ledger: Ledger, workers: Workers
    ) -> None:
        self.backend, self.rules, self.ledger, self.n_bins = backend, rules, ledger, growth.n_bins
        self.workers, self.exact_rows, n_trees = workers, exact_rows(rules), len(growth.sizes)
        most_open = min(
            sum(growth.sizes) // self.exact_rows, n_trees << min(rules.max_depth - 1, 31)
        )
        self.histograms = Histograms(backend, rules, growth.n_bins, n_trees, max(1, most_open))
        self.small: list[np.ndarray] = []
        # Then the large nodes' splits may be enough to rule others out, which only batches do.
        has_few_leaves = (growth.max_leaves or MAX_ROWS) * self.exact_rows < 2 * max(growth.sizes)
        self.whole_rows = 0 if has_few_leaves else backend.whole_rows
        self.solo_rows = 0 if has_few_leaves else backend.solo_rows
        self.borders = Borders(
            self.exact_rows, max(1, self.n_bins // ZOOM_RATIO), 1 / REFRAME_RATIO
        )
        self.ordered = np.flatnonzero(category_counts(rules) == 0)  # the features cut by thresholds
        self.batch_size, self.categories = self.histograms.batch_size, None
        if len(self.ordered) < rules.n_features:
            self.categories = Categories(backend, rules, growth.n_bins, workers)
            self.batch_size = min(self.batch_size, self.categories.batch_size)

    def split_all(self, waiting: np.ndarray) -> np.ndarray:
        """Split until only small nodes are open, and return those."""
        size, solo = self.batch_size, []
        while len(waiting):
            self.workers.check()
            batch, waiting = waiting[-size:], waiting[:-size]
            batch = self._keep(batch, self.ledger.may_keep(batch, batch["priority"]))
            if (is_solo := batch["size"] <= self.solo_rows).any():
                solo.append(batch[is_solo])
                batch = batch[~is_solo]
            if len(batch):
                waiting = join_records([waiting, self._split(batch)], NODE)
        waiting = join_records(solo, NODE)
        while len(waiting):
            waiting = self._split_solo(waiting)
        return join_records(self.small, NODE)

    def _split_solo(self, nodes: np.ndarray) -> np.ndarray:
        """Returns the large nodes that it leaves open."""
        found = cast(Solo, self.backend).split_solo(nodes, self.borders, self.ledger.least_gain())
        counts, n_open = np.array([list(map(len, own)) for own in found]).T
        splits, opened = zip(*found, strict=True)
        firsts = self.ledger.add_subtrees(nodes, join_records(splits, SPLIT), counts)
        children = join_records(opened, NODE)
        children["parent"] += np.repeat(firsts, n_open)
        is_large = children["size"] > self.exact_rows
        self.small.append(children[~is_large])
        return children[is_large]

    def _keep(self, nodes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        self.histograms.release(nodes["slot"][~wanted])
        return nodes[wanted]

    def _split(self, nodes: np.ndarray) -> np.ndarray:
        """Split a batch. Returns the large nodes that it leaves open."""
        cuts, sides = self._find_cuts(nodes)
        found = cuts["feature"] != NONE
        nodes, cuts = self._keep(nodes, found), cuts[found]
        if not len(nodes):
            return nodes
        refined = refine(self.backend, nodes, cuts, sides, not self.rules.is_random)
        again = nodes[cuts["gain"] < 0]  # the bin that a cut stood in for had no legal cut
        again["legal_only"], again["slot"], again["first_draw"] = 1, NONE, 0
        worthwhile = self.ledger.may_keep(nodes, cuts["gain"])
        nodes, cuts = self._keep(nodes, worthwhile), cuts[worthwhile]
        if not len(nodes):
            return again
        if not worthwhile.all():
            refined = refined.only(worthwhile)
        extents = partition(self.backend, nodes, cuts, refined.pieces)
        opened = self._open_children(nodes, cuts, self.ledger.add(nodes, cuts), refined, extents)
        return join_records([opened, again], NODE)

    def _find_cuts(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.histograms.ensure(nodes)
        cuts = self._best_thresholds(nodes)
        sides = self.categories.improve(nodes, cuts) if self.categories else NO_SIDES
        is_stuck = cuts["feature"] == NONE
        if is_stuck.any() and len(self.ordered):
            nodes["zoomed"][is_stuck], nodes["first_draw"][is_stuck] = -1, 0
            cuts[is_stuck] = self._best_thresholds(self._zoomed(nodes[is_stuck]))
        return cuts, sides

    def _zoomed(self, nodes: np.ndarray) -> np.ndarray:
        """The nodes, counted again in finer bins, which may show what the others hide."""
        self._zoom(np.repeat(nodes, len(self.ordered)), np.tile(self.ordered, len(nodes)))
        self.backend.build_histograms(nodes, np.full(len(nodes), NONE))
        return nodes

    def _best_thresholds(self, nodes: np.ndarray) -> np.ndarray:
        """A node whose histogram holds only some draws goes on to the next until one can split."""
        cuts, n_drawn = self.backend.find_cuts(nodes), self.rules.n_drawn
        for first in range(n_drawn, self.rules.n_features, n_drawn) if n_drawn else ():
            lacking = np.flatnonzero(cuts["feature"] == NONE)
            if not len(lacking):
                break
            nodes["first_draw"][lacking] = first
            self.backend.build_histograms(nodes[lacking], np.full(len(lacking), NONE))
            cuts[lacking] = self.backend.find_cuts(nodes[lacking])
        return cuts

    def _zoom(self, nodes: np.ndarray, features: np.ndarray) -> None:
        self.backend.zoom(nodes, features, pieces_for(self.backend, nodes))

    def _open_children(
        self,
        nodes: np.ndarray,
        cuts: np.ndarray,
        numbers: np.ndarray,
        refined: Refined,
        extents: np.ndarray,
    ) -> np.ndarray:
        children = np.repeat(nodes, 2).reshape(-1, 2)
        fates, described = np.empty(children.shape, np.uint8), (extents, refined.is_mixed)
        _open_each(self.rules, self.borders, cuts, numbers, *described, children, fates)
        is_small, is_large, zooms = (fates & bit > 0 for bit in (SMALL, LARGE, ZOOMS))
        if self.whole_rows:
            is_small |= is_large & self._are_taken_whole(children)
            is_large &= ~is_small
        is_batched = is_large & (children["size"] > self.solo_rows)
        self.histograms.hand_down(nodes, children, is_batched & (fates & INHERITS > 0))
        if zooms.any():
            self._zoom(children[zooms], cuts["feature"][np.nonzero(zooms)[0]])
        self.small.append(children[is_small])
        return children[is_large]

    def _are_taken_whole(self, nodes: np.ndarray) -> np.ndarray:
        """Moving a node's rows to one worker pays only if its subtree will reach small nodes."""
        halvings = np.clip(self.rules.max_depth - nodes["depth"] - 1, 0, 31)
        return nodes["size"] <= np.minimum(self.whole_rows, self.exact_rows << halvings)


@compiled
def _open_each(
    rules: Rules,
    borders: Borders,
    cuts: np.ndarray,
    numbers: np.ndarray,
    extents: np.ndarray,
    is_mixed: np.ndarray,
    children: np.ndarray,
    fates: np.ndarray,
) -> None:
    for index, cut in enumerate(cuts):
        for branch, child in enumerate(children[index]):
            own = branch, extents[index, branch], is_mixed[index, branch], child
            fates[index, branch] = open_child(rules, borders, cut, numbers[index], *own)
