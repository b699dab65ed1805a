"""Prediction from small trees with few distinct thresholds, as boosting makes them.

Rows become byte codes, and hold in one more byte the first leaf under their present node. A split
is then a pass over a block of rows in vector registers, which is quicker than walking each row.
"""

from typing import Any, NamedTuple

import numpy as np

from gputree.cpu.intrinsics import aligned_zeros
from gputree.cpu.quantize import Encoder
from gputree.engine.arithmetic import at
from gputree.engine.boost.records import MISSING
from gputree.engine.records import Array, record
from gputree.engine.routing import Ensemble
from gputree.engine.table import as_table
from gputree.jit import compiled, inlined
from gputree.workers import Workers, spans_of, thread_count

FEWEST_ROWS = 256
BLOCK_ROWS = 1024
_MOST_LEAVES = 256
_TASK_MOVES = 1 << 16  # blocks times moves

# Rows at leaf `source`, with one of the codes from `low` to `low + span`, go to leaf `target`.
MOVE = record(column="i4", source="u1", target="u1", low="u1", span="u1")


class Sieve(NamedTuple):
    encoder: Encoder
    moves: np.ndarray
    first_moves: np.ndarray  # [tree], and one more
    amounts: np.ndarray  # [leaf]
    first_leaves: np.ndarray  # [tree]
    channels: np.ndarray  # [tree]
    n_columns: int

    def add_up(self, X: Any, sums: np.ndarray, n_jobs: int | None) -> None:
        """As `predict.add_up`."""
        table = as_table(X)
        trees = self.moves, self.first_moves, self.amounts, self.first_leaves, self.channels

        def add(span: slice) -> None:
            codes = aligned_zeros((self.n_columns + 1, BLOCK_ROWS), np.uint8)
            own = aligned_zeros((sums.shape[1], BLOCK_ROWS), np.float64)
            for start in range(span.start, span.stop, BLOCK_ROWS):
                rows = slice(start, min(start + BLOCK_ROWS, span.stop))
                self.encoder.encode(table, rows, codes.reshape(-1), (1, BLOCK_ROWS))
                own[:, : rows.stop - start] = sums[rows].T
                _sift(*trees, codes[:-1], codes[-1], own)
                sums[rows] = own[:, : rows.stop - start].T

        n_blocks = min(8, max(1, _TASK_MOVES // len(self.moves)))
        with Workers(thread_count(n_jobs)) as workers:
            workers.run(add, spans_of(len(sums), n_blocks * BLOCK_ROWS))


def make_sieve(ensemble: Ensemble, most_categories: int) -> Sieve | None:
    """None unless each tree is small and adds to one channel, and all codes fit a byte."""
    routes, roots = ensemble.routes, ensemble.roots
    if most_categories > MISSING or not 1 < np.diff(roots).max(initial=0) < 2 * _MOST_LEAVES:
        return None
    is_leaf = routes["feature"] < 0
    splits, leaves_before = np.flatnonzero(~is_leaf), np.append(0, np.cumsum(is_leaf))
    leaves, first_leaves = routes[is_leaf], leaves_before[roots]
    channels = leaves["right"][first_leaves[:-1]]
    if channels.min() < 0 or (channels.repeat(np.diff(first_leaves)) != leaves["right"]).any():
        return None
    features, columns = np.unique(routes["feature"][splits], return_inverse=True)
    thresholds, missing_left = routes["threshold"][splits], ensemble.missing_left[splits] != 0
    edges = np.full((len(features), MISSING - 1), np.inf)
    lasts = np.zeros(len(splits), np.intp)  # the last code that a threshold sends left
    order = np.argsort(columns, kind="stable")
    for column, own in enumerate(np.split(order, np.cumsum(np.bincount(columns))[:-1])):
        distinct = np.unique(thresholds[own][thresholds[own] < np.inf])
        if np.isnan(thresholds[own]).any():  # then its splits are all subsets
            distinct = np.arange(MISSING - 1)
        if len(distinct) >= MISSING:
            return None
        edges[column, : len(distinct)] = distinct
        lasts[own] = np.searchsorted(distinct, thresholds[own])
    owners = np.flatnonzero(~np.isnan(thresholds))
    lows, highs = lasts[owners] + 1, MISSING - missing_left[owners]
    if ensemble.subsets:
        runs = _runs_of_subsets(ensemble, splits, missing_left)
        owners, lows, highs = map(np.concatenate, zip((owners, lows, highs), runs, strict=True))
    order = np.argsort(owners, kind="stable")
    order = order[lows[order] <= highs[order]]
    nodes = splits[owners[order]]
    own_roots = roots[np.searchsorted(roots, nodes, "right") - 1]
    moves = np.empty(len(order), MOVE)
    moves["column"], moves["low"] = columns[owners[order]], lows[order]
    moves["span"] = (highs - lows)[order]
    moves["source"] = leaves_before[nodes] - leaves_before[own_roots]
    moves["target"] = leaves_before[own_roots + routes["right"][nodes]] - leaves_before[own_roots]
    encoder, first_moves = (
        Encoder(edges, features.astype(np.int64)),
        np.asarray(np.searchsorted(nodes, roots)),
    )
    amounts = leaves["threshold"].copy()
    return Sieve(encoder, moves, first_moves, amounts, first_leaves, channels, len(features))


def _runs_of_subsets(
    ensemble: Ensemble, splits: np.ndarray, missing_left: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The split, the first code and the last of each run of categories that go right."""
    starts, categories = ensemble.subsets
    counts = np.diff(starts)[splits]
    owners = np.flatnonzero(counts)
    is_listed = np.zeros((len(owners), MISSING + 1), bool)
    is_listed[np.repeat(np.arange(len(owners)), counts[owners]), categories.astype(np.intp)] = True
    goes_right = is_listed == missing_left[owners, None]
    runs, changes = np.nonzero(np.diff(goes_right, prepend=False, append=False))
    return owners[runs[::2]], changes[::2], changes[1::2] - 1


@inlined
def _move(move: Any, codes: Array, places: Array) -> None:
    source, target, low, span = move.source, move.target, move.low, move.span
    for row in range(BLOCK_ROWS):
        is_moved = (places[row] == source) & (np.uint8(codes[row] - low) <= span)
        places[row] = target if is_moved else places[row]


@compiled
def _sift(
    moves: Array,
    first_moves: Array,
    amounts: Array,
    first_leaves: Array,
    channels: Array,
    codes: Array,
    places: Array,
    sums: Array,
) -> None:
    """Always a whole block, whatever its last rows hold. `sums` is `[channel, row]`."""
    for tree, channel in enumerate(channels):
        for row in range(BLOCK_ROWS):
            places[row] = 0
        for move in moves[first_moves[tree] : first_moves[tree + 1]]:
            _move(move, codes[at(move.column)], places)
        own_amounts, own_sums = amounts[first_leaves[tree] :], sums[channel]
        for row in range(BLOCK_ROWS):
            own_sums[row] += own_amounts[at(places[row])]
