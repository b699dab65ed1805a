"""The `Backend` that runs on a cluster. Workers add up, and the client's CPU searches the sums."""

import math
from typing import Any

import numpy as np

from gputree.backend import Place, tree_bytes
from gputree.cluster import handover
from gputree.cluster.edges import find_edges
from gputree.cluster.leaves import HANDED, SpreadEntries
from gputree.cluster.shard import Shard
from gputree.cluster.station import here
from gputree.cpu import quantize, split, tally
from gputree.cpu.state import State
from gputree.engine.bins import sample_positions
from gputree.engine.fixed_point import count_sums, histogram_shape
from gputree.engine.pieces import positions_in, starts_of
from gputree.engine.records import (
    CATEGORY,
    CENSUS,
    COUNT,
    MAX_ROWS,
    NODE,
    NONE,
    SPLIT,
    SUMS,
    Entries,
    Rules,
    category_counts,
    join_records,
)
from gputree.engine.subsets import Tallies
from gputree.grow.splitting import merged_extents
from gputree.spread import Apiece, blocks_of, each, kept, rows_at, summed, sums_before

HISTOGRAM_BYTES = 1 << 30  # the client's pool, times the workers that answer at once
LOT_BYTES = 128 << 20  # or an eighth of a worker's values, if that is more
_LARGEST_LOT_BYTES = 1 << 30
_LOTS_IN_MEMORY = 24  # a lot is in several copies on its way
_NODES_PER_LOT = 4  # at least, so that lots can be even
_NODES_PER_WORKER = 8
_VALUE_BYTES = 6  # with its code, in most tables


def _memory_limit(_shard: Shard) -> float:
    return here().memory_limit or np.inf


class ClusterBackend(State):
    is_exact, solo_rows = False, 0

    def __init__(self, place: Place) -> None:
        X = place.X
        super().__init__(X, None, place.workers)
        self._blocks, self._n_bins = blocks_of(X), 0
        self._shard = kept(Shard, X, place.xp, self._blocks, X.crew.threads)
        wanted = min(max(LOT_BYTES, math.prod(X.shape) / 2 / len(self._blocks)), _LARGEST_LOT_BYTES)
        self._lot_bytes = min(wanted, min(each(_memory_limit, self._shard)) / _LOTS_IN_MEMORY)
        self.histogram_bytes = int(min(HISTOGRAM_BYTES / len(self._blocks), 2 * self._lot_bytes))

    find_cuts = split.find_cuts
    read_histograms = tally.read_histograms

    def start(self, entries: Entries, rules: Rules) -> None:
        self.rules, self.n_categories = rules, category_counts(rules)
        self._handed = np.empty(0, HANDED)
        row_bytes = _VALUE_BYTES * rules.n_features + tree_bytes(rules) // 4
        self._lot_rows = max(1, int(self._lot_bytes) // row_bytes)
        fair = len(self.X) // (_NODES_PER_WORKER * len(self._blocks))
        self.whole_rows = min(self._lot_rows // _NODES_PER_LOT, fair)
        kept(Shard.start, self._shard, entries, rules)

    def part_rows(self, _n_entries: int) -> int:
        """So a piece is a whole node. The workers cut their own."""
        return MAX_ROWS

    def quantize(self, n_bins: int) -> None:
        if not self._n_bins:
            rows, self._n_bins = kept(Shard.rows, self._shard), n_bins
            sampled = rows_at(rows, self._blocks, sample_positions(summed(len, rows), n_bins))
            edges, self.borders = find_edges(
                self.X, sampled, self.n_categories, n_bins, False, self.workers
            )
            kept(Shard.take_edges, self._shard, edges, self.borders)

    def reserve(self, _n_trees: int, n_slots: int) -> None:
        shape = n_slots, *histogram_shape(self.rules, self._n_bins)
        self.histograms = self.reused("histograms", shape, np.int64)
        kept(Shard.reserve, self._shard, n_slots)

    def zoom(self, nodes: np.ndarray, features: np.ndarray, _pieces: np.ndarray) -> None:
        sizes = each(Shard.count_blocks, self._shard, nodes)
        before = sums_before(self._blocks, sizes)
        bids = np.array(each(Shard.bid_pivots, self._shard, nodes, features, before, Apiece(sizes)))
        pivots = np.take_along_axis(bids[:, :, 1], bids[:, :, 0].argmin(axis=0)[None], axis=0)[0]
        kept(Shard.recode, self._shard, nodes, features, quantize.as_edges(pivots))

    def build_histograms(self, nodes: np.ndarray, parent_slots: np.ndarray) -> None:
        histograms, slots = self.histograms, nodes["slot"]
        histograms[slots] = 0
        for is_present, counted in each(Shard.count, self._shard, nodes):
            for slot, own in zip(
                slots[is_present], () if counted is None else counted, strict=True
            ):
                histograms[slot] += own
        for slot, parent in zip(slots, parent_slots, strict=True):
            if parent != NONE:
                histograms[parent] -= histograms[slot]

    def tally(self, nodes: np.ndarray, features: np.ndarray) -> Tallies:
        places, rows, squares = zip(*each(Shard.tally, self._shard, nodes, features), strict=True)
        found = np.concatenate([own for arrays in rows for own in arrays])
        keys = (
            np.concatenate([own for arrays in places for own in arrays]) << 32 | found[:, CATEGORY]
        )
        order = keys.argsort()
        firsts = np.flatnonzero(np.diff(keys[order], prepend=NONE))
        keys = keys[order[firsts]]
        merged = np.zeros((len(firsts), SUMS + count_sums(self.rules)), np.int64)
        merged[:, CATEGORY] = keys & 0xFFFFFFFF
        merged[:, COUNT:] = np.add.reduceat(found[order, COUNT:], firsts)
        borders = keys.searchsorted(np.arange(len(nodes) * len(features) + 1) << 32)
        spans = np.stack([borders[:-1], borders[1:]], axis=1).reshape(len(nodes), -1, 2)
        return Tallies(merged, spans, np.sum(squares, axis=0))

    def mark(self, pieces: np.ndarray, cuts: np.ndarray, sides: np.ndarray) -> np.ndarray:
        nodes, census = np.zeros(len(pieces), NODE), np.empty((len(pieces), 2), CENSUS)
        nodes["start"], nodes["size"] = pieces["start"], pieces["stop"] - pieces["start"]
        counted, self._windows = zip(
            *each(Shard.mark, self._shard, nodes, cuts, sides), strict=True
        )
        sizes, lows, highs = zip(*counted, strict=True)
        census["size"] = np.sum(sizes, axis=0)
        census["low"], census["high"] = np.min(lows, axis=0), np.max(highs, axis=0)
        return census

    def refine(
        self,
        nodes: np.ndarray,
        _pieces: np.ndarray,
        cuts: np.ndarray,
        windows: np.ndarray,
        offsets: np.ndarray,
    ) -> np.ndarray:
        is_mixed, sent = offsets != NONE, list(self._windows)
        # A window may be mixed although some worker has only one value in it.
        if sum(own.sizes.sum() for own in sent) < windows["size"].sum():
            sent += each(
                Shard.read_windows, self._shard, Apiece(is_mixed & (own.sizes == 0) for own in sent)
            )
        by_worker, *columns = zip(*sent, strict=True)
        values, targets, weights = map(np.concatenate, columns)
        sizes = np.array(by_worker)[:, is_mixed]
        starts = starts_of(sizes.ravel()).reshape(sizes.shape)
        positions = positions_in(starts.T.ravel(), sizes.T.ravel()).astype(np.int32)
        entries = Entries(positions, targets, weights)  # one output needs no row numbers
        return split.search_windows(
            self, entries, nodes, cuts, windows, values[positions], positions
        )

    def partition(self, nodes: np.ndarray, _pieces: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        return merged_extents(
            np.array(each(Shard.partition, self._shard, nodes, cuts)), np.zeros(1, np.intp)
        )[0]

    def grow_subtrees(self, nodes: np.ndarray, min_gain: float) -> tuple[np.ndarray, np.ndarray]:
        peers, handed = self.X.crew.addresses, np.empty(len(nodes), HANDED)
        handed["start"], handed["stop"] = nodes["start"], nodes["start"] + nodes["size"]
        found: list[Any] = [None] * len(nodes)
        counts, n_lots = np.empty(len(nodes), np.int64), [0] * len(peers)
        for turn in handover.deal(nodes["size"], len(peers), self._lot_rows):
            lots = [nodes[numbers] for numbers in turn]
            each(handover.pack, self._shard, lots, peers)
            grown = each(
                handover.grow_lot, self._shard, Apiece(lots), peers, min_gain, self._n_bins
            )
            for worker, (numbers, (splits, own)) in enumerate(zip(turn, grown, strict=True)):
                handed["worker"][numbers], handed["lot"][numbers] = worker, n_lots[worker]
                handed["own_start"][numbers] = starts_of(nodes["size"][numbers])
                counts[numbers] = own
                n_lots[worker] += len(numbers) > 0
                for number, start, count in zip(numbers, starts_of(own), own, strict=True):
                    found[number] = splits[start : start + count]
        self._handed = handed
        return join_records(found, SPLIT), counts

    def host_entries(self) -> SpreadEntries:
        return SpreadEntries(self._shard, self.rules, self._handed)

    def summarize_leaves(self, borders: np.ndarray) -> np.ndarray:
        return self.host_entries().summarize(borders)
