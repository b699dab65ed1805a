"""One worker's entries of a tree's large nodes, on its own CPU or GPU backend.

The client's nodes count entries across the whole cluster. A shard restates them in its own.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gputree.backend import Device
from gputree.cluster.edges import nearest_pivots
from gputree.cpu.backend import CpuBackend
from gputree.cpu.taking import by_columns
from gputree.devices import move, to_host
from gputree.engine.fixed_point import is_scaled
from gputree.engine.pieces import first_pieces, positions_in
from gputree.engine.records import CENSUS, EXTENT, MAX_ROWS, NONE, PIECE, Entries, Rules
from gputree.grow import splitting
from gputree.grow.spans import Held
from gputree.spread import Blocks, block_sizes
from gputree.workers import Workers, spans_by


def device_for(X: Any, xp: ModuleType, workers: Workers) -> Device:
    if xp is np:
        return CpuBackend(X, 1, workers)
    from gputree.kernels.backend import CudaBackend

    return CudaBackend(X, 1)


class Windows(NamedTuple):
    """One worker's entries of some windows, end to end."""

    sizes: np.ndarray  # [node, side]
    values: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class _Marked(NamedTuple):
    starts: np.ndarray  # of the cluster's nodes
    is_present: np.ndarray
    sizes: np.ndarray  # of this worker's windows
    pieces: np.ndarray
    census: np.ndarray


class Shard:
    def __init__(self, X: Any, xp: ModuleType, blocks: Blocks, workers: Workers) -> None:
        self.X, self.xp, self.blocks, self.workers = X, xp, blocks, workers
        self.device = device_for(X, xp, workers)

    def start(self, entries: Entries, rules: Rules) -> None:
        self.rules, self._borders = rules, np.array([[0, MAX_ROWS], [0, len(entries.rows)]])
        if not len(entries.rows):  # a kernel takes no empty array
            entries = Entries(self.xp.zeros(1, np.int32), self.xp.zeros(1), self.xp.ones(1))
        self._entries = entries
        self.lots: list[Held] = []  # the entries of the subtrees that have grown here
        self.device.start(entries, rules)

    def rows(self) -> np.ndarray:
        return to_host(self._entries.rows)[: self._borders[1, -1]]

    def entries_at(self, positions: np.ndarray) -> Entries:
        """On the host."""
        index, (rows, targets, weights) = move(positions, self.xp), self._entries
        weights = weights[index] if self.rules.weighted else weights
        return Entries(*map(to_host, (rows[index], targets[index], weights)))

    def _own_positions(self, positions: np.ndarray) -> np.ndarray:
        """For borders between the cluster's nodes."""
        return self._borders[1, self._borders[0].searchsorted(positions)]

    def own(self, nodes: np.ndarray) -> np.ndarray:
        """The nodes with this worker's entries alone, which may be none."""
        own = nodes.copy()
        own["start"] = self._own_positions(nodes["start"])
        own["size"] = self._own_positions(nodes["start"] + nodes["size"]) - own["start"]
        return own

    def _present(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each node has entries here, and the `own` of those that do."""
        own = self.own(nodes)
        return own["size"] > 0, own[own["size"] > 0]

    def take_edges(self, edges: np.ndarray, borders: np.ndarray) -> None:
        self._edges, self.borders, self._has_root_codes = edges, borders, False

    def reserve(self, n_slots: int) -> None:
        if not self._has_root_codes:  # encoding again after a zoom spares a copy for each tree
            self.device.take_edges(self._edges, self.borders)
            self._has_root_codes = True
        self.device.reserve(1, n_slots)

    def count(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Which nodes have entries here, and their histograms."""
        is_present, own = self._present(nodes)
        if not len(own):
            return is_present, None
        own["slot"] = np.arange(len(own))
        columns = np.arange(self.rules.n_drawn or self.rules.n_features)
        self.device.build_histograms(own, np.full(len(own), NONE))
        found = self.device.read_histograms(own, columns)
        are_whole_rows = self.rules.n_classes and not is_scaled(self.rules)
        return is_present, found.astype(np.uint32) if are_whole_rows else found

    def tally(self, nodes: np.ndarray, features: np.ndarray) -> tuple[list, list, np.ndarray]:
        """Lists of places in `[node, feature]` and of the rows there, and each node's squares."""
        (is_present, own), squares = self._present(nodes), np.zeros(len(nodes), np.int64)
        jobs = np.arange(len(nodes) * len(features)).reshape(len(nodes), -1)[is_present]
        places, rows = [], []
        for group in by_columns(self.X, features) if len(own) else ():
            tallies = self.device.tally(own, features[group])
            starts, sizes = tallies.spans[..., 0].ravel(), np.diff(tallies.spans).ravel()
            places.append(np.repeat(jobs[:, group], sizes))
            rows.append(tallies.rows[positions_in(starts, sizes)])
            squares[is_present] = tallies.squares
        return places, rows, squares

    def _by_pieces(
        self,
        stage: Callable[[np.ndarray], np.ndarray],
        pieces: np.ndarray,
        cuts: np.ndarray,
        found: np.ndarray,
    ) -> None:
        """Fill `found` by a stage that reads the values of each cut's feature."""
        for group in by_columns(self.X, cuts["feature"][pieces["node"]]):
            found[group] = stage(pieces[group])

    def mark(
        self, nodes: np.ndarray, cuts: np.ndarray, sides: np.ndarray
    ) -> tuple[list[np.ndarray], Windows]:
        """`splitting.by_node` of this worker's census, and the windows that it knows are mixed."""
        is_present, own = self._present(nodes)
        found = sizes, lows, highs = [
            np.full((len(nodes), 2), blank) for blank in (0, np.inf, -np.inf)
        ]
        pieces, census = np.empty(0, PIECE), np.empty((0, 2), CENSUS)
        if len(own):
            pieces, cuts = splitting.pieces_for(self.device, own), cuts[is_present]
            census = np.empty((len(pieces), 2), CENSUS)
            self._by_pieces(lambda some: self.device.mark(some, cuts, sides), pieces, cuts, census)
            for whole, part in zip(found, splitting.by_node(census, pieces), strict=True):
                whole[is_present] = part
        self._marked = _Marked(nodes["start"], is_present, sizes, pieces, census)
        return found, self.read_windows((lows < highs) & (not self.rules.is_random))

    def read_windows(self, is_wanted: np.ndarray) -> Windows:
        _, is_present, sizes, pieces, census = self._marked
        values, positions = np.empty(0), np.empty(0, np.int32)
        if count := int(sizes[is_wanted].sum()):
            offsets = splitting.window_offsets(
                census, pieces, sizes[is_present], is_wanted[is_present]
            )
            values, positions = self.device.read_windows(pieces, offsets, count)
        _, targets, weights = self.entries_at(positions)
        return Windows(sizes * is_wanted, values, targets, weights)

    def partition(self, nodes: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Returns `extents[node, branch]`."""
        (is_present, own), extents = self._present(nodes), np.empty((len(nodes), 2), EXTENT)
        extents[:] = np.inf, -np.inf, 0.0, 0
        middles = np.array(
            [nodes["start"] + cuts["left_size"], self._own_positions(nodes["start"])]
        )
        if len(own):
            is_split = np.isin(self._marked.starts[self._marked.is_present], nodes["start"])
            pieces = splitting.pieces_of(self._marked.pieces, is_split)
            cuts, rights = cuts[is_present], np.empty(len(pieces), np.int64)
            self._by_pieces(lambda some: self.device.count_rights(some, cuts), pieces, cuts, rights)
            cuts["left_size"] = own["size"] - np.add.reduceat(rights, first_pieces(pieces))
            extents[is_present] = splitting.partition(self.device, own, cuts, pieces)
            middles[1, is_present] += cuts["left_size"]
        borders = np.append(self._borders, middles, axis=1)
        self._borders = borders[:, borders[0].argsort(kind="stable")]
        return extents

    def _rows_of(self, nodes: np.ndarray) -> list[np.ndarray]:
        return [
            to_host(self._entries.rows[start : start + size])
            for start, size in self.own(nodes)[["start", "size"]].tolist()
        ]

    def count_blocks(self, nodes: np.ndarray) -> np.ndarray:
        """`[block, node]`: how many entries each has."""
        return np.array([block_sizes(rows, self.blocks) for rows in self._rows_of(nodes)]).T

    def bid_pivots(
        self, nodes: np.ndarray, features: np.ndarray, before: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        jobs = self._rows_of(nodes), features, nodes["size"], before.T, sizes.T
        count = self.borders.shape[1] - 2
        return np.array([nearest_pivots(self.X, *job, count) for job in zip(*jobs, strict=True)])

    def recode(self, nodes: np.ndarray, features: np.ndarray, edges: np.ndarray) -> None:
        is_present, own = self._present(nodes)
        features, edges = features[is_present], edges[is_present]
        for group in by_columns(self.X, features) if len(own) else ():
            pieces = splitting.pieces_for(self.device, own[group])
            self._has_root_codes = False
            self.device.recode(own[group], features[group], pieces, edges[group])

    def read(
        self, function: Callable[..., Any], lots: np.ndarray, by_span: list[np.ndarray]
    ) -> list[tuple[np.ndarray, Any]]:
        """As `Held.read`. Each span lies in one of this worker's lots, or all workers share it."""
        found, order = [], np.argsort(lots, kind="stable")
        for run in spans_by(lots[order]) if len(lots) else ():
            spans = order[run]
            starts, stops, *others = (values[spans] for values in by_span)
            if lots[spans[0]] == NONE:
                held = Held(self.rules, self.device.host_entries(), self.X, self.workers)
                starts, stops = map(self._own_positions, (starts, stops))
            else:
                held = self.lots[lots[spans[0]]]
            found.append((spans, function(held, starts, stops, *others)))
        return found
