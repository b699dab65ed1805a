"""Large nodes that one thread splits by itself, depth first, with the stages of a batch.

Between stages the grower runs Python. For a node of modest size that takes longer than the stages,
and other threads wait for it.
"""

from typing import Any, NamedTuple

import numpy as np

from gputree.cpu import histogram, partition, quantize, split
from gputree.cpu.network import BLOCK, sort_first
from gputree.cpu.state import State
from gputree.engine.arithmetic import from_ordered_bits, ordered_bits, wide
from gputree.engine.children import INHERITS, LARGE, SMALL, ZOOMS, Borders, open_child
from gputree.engine.lists import is_stopped
from gputree.engine.records import (
    CENSUS,
    CUT,
    EXTENT,
    NODE,
    NONE,
    PIECE,
    SPLIT,
    WINDOW,
    Array,
    Entries,
    Record,
    Rules,
    record,
)
from gputree.engine.subsets import NO_SIDES
from gputree.engine.sweep import INDEX_MASK
from gputree.engine.table import Table
from gputree.engine.windows import Gathered, cut_between_bins, take_window
from gputree.jit import compiled, inlined
from gputree.workers import spans_of

QUICK_STEPS = 1 << 22  # a level with fewer is quicker on one thread than shared
MOST_ROWS = 1 << 20
FIRST_ROOM = 256  # for splits
_STEPS_PER_ROW = 12  # besides one for each feature that is counted
_FEWEST_SLOTS = 3
_STACK_DEPTH = 24  # the smaller child is taken first
_COUNTS = record(waiting="i8", free="i8", splits="i8", left_open="i8")


class _Shared(NamedTuple):
    entries: Entries
    spare: Entries
    codes: Array
    borders: Array
    marks: Array
    histograms: Array
    sides: Array
    stop: Any


class _Batch(NamedTuple):
    """What the stages take, for a batch of one node."""

    nodes: Array  # the open one, and one of its children
    pieces: Array
    cuts: Array
    census: Array
    windows: Array
    extents: Array
    cursors: Array
    numbers: Array  # two arrays of one integer


class _Room(NamedTuple):
    counts: Array  # one record
    stack: Array
    free: Array  # slots
    found: Gathered
    left: Array
    pivots: Array
    keys: Array
    drawn: histogram.Drawn
    tile: Array
    bin_words: int


def solo_rows(state: State) -> int:
    """Up to what size a node is best left to one thread."""
    n_threads, width = state.workers.n_threads, state.histograms.shape[1]
    if state.n_categories.any() or len(state.histograms) < _FEWEST_SLOTS * n_threads:
        return 0
    share = len(state.marks) // (1 if n_threads == 1 else 2 * n_threads)
    return min(MOST_ROWS, max(share, QUICK_STEPS // (width + _STEPS_PER_ROW)))


def split_solo(
    state: State, nodes: np.ndarray, borders: Borders, min_gain: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    rules, n_threads = state.rules._replace(min_gain=min_gain), state.workers.n_threads
    arrays = state.codes, state.borders, state.marks, state.histograms, NO_SIDES
    shared = _Shared(state.entries, state.spare, *arrays, state.workers.stop)
    # Where there are too few nodes for the threads, they are only split into enough.
    least = 0 if len(nodes) >= n_threads else int(nodes["size"].sum()) * 2 // (3 * n_threads)
    found: list[Any] = [None] * len(nodes)
    unclaimed = iter(np.argsort(-nodes["size"]).tolist())

    def work(thread: slice) -> None:
        slots = np.arange(len(state.histograms))[thread.start :: n_threads][::-1].copy()
        batch, room = _make_batch(), _make_room(state, int(nodes["size"].max()), slots)
        for index in unclaimed:
            room.stack[0], room.counts[0] = nodes[index], (1, len(slots), 0, 0)
            splits, left_open = np.empty(FIRST_ROOM, SPLIT), np.empty(FIRST_ROOM + 1, NODE)
            fixed = rules, borders, state.table, shared, batch, room, least
            while _split_all(*fixed, splits, left_open):
                splits.resize(2 * len(splits), refcheck=False)
                left_open.resize(len(splits) + 1, refcheck=False)
            _, _, n_splits, n_open = room.counts.item(0)
            found[index] = splits[:n_splits], left_open[:n_open]

    is_long = int(nodes["size"].max()) ** 2 * rules.max_features > QUICK_STEPS << 9
    state.workers.run(work, spans_of(min(n_threads, len(nodes)), 1), is_long)
    return found


def _make_batch() -> _Batch:
    records = (2, NODE), (1, PIECE), (1, CUT), ((1, 2), CENSUS), (2, WINDOW), ((1, 2), EXTENT)
    integers = ((1, 2), np.int64), ((2, 1), np.int64)
    return _Batch(*(np.zeros(*described) for described in records + integers))


def _make_room(state: State, longest: int, slots: np.ndarray) -> _Room:
    _, _, n_codes, n_channels = state.histograms.shape
    return _Room(
        np.zeros(1, _COUNTS),
        np.empty(_STACK_DEPTH, NODE),
        slots,
        split.gathered(state.rules, np.empty(longest + BLOCK), np.empty(longest, np.int32)),
        np.empty(n_channels - state.rules.weighted, np.int64),
        np.empty((1, n_codes - 2)),
        np.empty(n_codes + BLOCK, np.int64),
        *histogram.make_tile(state),
    )


@inlined
def _aim_at(batch: _Batch, node: Record) -> None:
    batch.pieces[0].start, batch.pieces[0].stop = node.start, node.start + node.size


@inlined
def _count(rules: Rules, shared: _Shared, batch: _Batch, room: _Room, parent: int) -> None:
    """Fill the slot of the open node, and subtract it from slot `parent`."""
    slots, parents, width = batch.numbers[0], batch.numbers[1], shared.histograms.shape[1]
    slots[0], parents[0] = batch.nodes[0].slot, parent
    _aim_at(batch, batch.nodes[0])
    for first in range(0, width, len(room.tile)):
        own = batch.nodes, batch.pieces, slots, parents, first, room.bin_words, room.drawn
        tile = room.tile[: width - first]
        histogram.count_pieces(rules, shared.codes, shared.entries, *own, tile, shared.histograms)


@compiled
def _sort(keys: Array, count: int) -> None:
    sort_first(keys, count)


@inlined
def _zoom(
    table: Table, shared: _Shared, batch: _Batch, room: _Room, turn: int, feature: int
) -> None:
    nodes, features, pivots = batch.nodes[turn : turn + 1], batch.numbers[0], room.pivots[0]
    features[0], rows = feature, shared.entries.rows
    quantize.sample_pivots(table, rows, nodes, features, room.pivots)
    for index in range(len(pivots)):
        room.keys[index] = ordered_bits(pivots[index])
    _sort(room.keys, len(pivots))
    for index in range(len(pivots)):
        pivots[index] = from_ordered_bits(room.keys[index])
    quantize.pivots_to_edges(room.pivots)
    _aim_at(batch, nodes[0])
    quantize.recode_pieces(table, rows, nodes, batch.pieces, features, room.pivots, shared.codes)


@inlined
def _find_cut(rules: Rules, table: Table, shared: _Shared, batch: _Batch, room: _Room) -> bool:
    """As the grower does: in further draws, and then in finer bins."""
    node, cut, counts = batch.nodes[0], batch.cuts[0], room.counts[0]
    is_counted, is_zoomed = node.slot != NONE, False
    if not is_counted:
        counts.free -= 1
        node.slot = room.free[counts.free]
    while True:
        if not is_counted:
            _count(rules, shared, batch, room, wide(NONE))
        cut.is_fragile, is_counted = False, False
        split.scan_nodes(rules, shared.histograms, shared.borders, batch.nodes[:1], batch.cuts)
        if cut.feature != NONE:
            return True
        node.first_draw += rules.n_drawn or rules.n_features
        if node.first_draw >= rules.n_features:
            if is_zoomed:
                return False
            node.zoomed, node.first_draw, is_zoomed = -1, 0, True
            for feature in range(rules.n_features):
                _zoom(table, shared, batch, room, wide(0), feature)


@inlined
def _sort_window(found: Gathered, start: int, size: int) -> None:
    """By the low halves of the values' keys, and then by the high ones."""
    values, positions, keys = found.values[start:], found.positions[start:], found.ranked
    for shift in range(0, 64, 32):
        for index in range(size):
            key = ordered_bits(values[index])
            keys[index] = (key >> 32 if shift else (key & 0xFFFFFFFF) - (1 << 31)) << 32 | index
            found.amounts.weights[index], found.amounts.targets[index] = key, positions[index]
        _sort(keys, size)
        for rank in range(size):
            values[rank] = from_ordered_bits(found.amounts.weights[keys[rank] & INDEX_MASK])
            positions[rank] = found.amounts.targets[keys[rank] & INDEX_MASK]


@inlined
def _refine(rules: Rules, table: Table, shared: _Shared, batch: _Batch, room: _Room) -> None:
    entries, spare, codes, _, marks, histograms, sides, _ = shared
    nodes, pieces, cuts, census, windows, _, cursors, _ = batch
    _aim_at(batch, nodes[0])
    missing = histograms.shape[2] - 1
    split.mark_pieces(
        table, codes, missing, entries.rows, pieces, cuts, sides, marks, spare, census
    )
    cut_between_bins(cuts[0], census[0, 0].high, census[0, 1].low)
    count = offset = 0
    for side, counted in enumerate(census[0]):
        cursors[0, side] = NONE
        if counted.low < counted.high and not rules.is_random:
            window, cursors[0, side] = windows[count], offset
            window.side, window.offset, window.size = side, offset, counted.size
            count, offset = count + 1, offset + counted.size
    found = room.found
    split.gather_windows(spare, marks, pieces, cursors, found.values, found.positions)
    for window in windows[:count]:
        _sort_window(found, window.offset, window.size)
    split.sweep_windows(rules, histograms, entries, nodes, cuts, windows[:count], found, room.left)
    for window in windows[:count]:
        take_window(cuts[0], window)


@inlined
def _part(rules: Rules, table: Table, shared: _Shared, batch: _Batch) -> None:
    entries, spare, _, _, marks, _, _, _ = shared
    nodes, pieces, cuts, _, _, extents, _, numbers = batch
    partition.settle_sides(table, entries.rows, spare.rows, marks, pieces, cuts, numbers[0])
    numbers[0, 0] = 0
    partition.scatter(rules, entries, marks, nodes, pieces, cuts, numbers[0], spare)
    partition.copy_back(rules, spare, nodes, pieces, cuts, entries, extents)


@inlined
def _open_children(
    rules: Rules,
    borders: Borders,
    table: Table,
    shared: _Shared,
    batch: _Batch,
    room: _Room,
    least: int,
    left_open: Array,
) -> None:
    """The larger child may take over the open node's slot, less the smaller one's histogram."""
    nodes, cut, counts = batch.nodes, batch.cuts[0], room.counts[0]
    larger, inherited = wide(2 * cut.left_size < nodes[0].size), wide(NONE)
    for turn in range(2):
        branch, nodes[1] = larger ^ turn, nodes[0]
        window, extent, child = batch.census[0, branch], batch.extents[0, branch], nodes[1]
        is_mixed = window.low < window.high
        fate = open_child(rules, borders, cut, counts.splits, branch, extent, is_mixed, child)
        if fate & LARGE and child.size <= least:
            fate = fate & ZOOMS | SMALL
        if turn == 0 and fate & INHERITS and counts.free:
            inherited = child.slot = nodes[0].slot
        elif inherited != NONE:  # the open node's frame, with the child's entries
            parent = nodes[0]
            parent.start, parent.size = child.start, child.size
            parent.slot = room.free[counts.free - 1]
            _count(rules, shared, batch, room, inherited)
            if fate & INHERITS:
                child.slot, counts.free = parent.slot, counts.free - 1
        if fate & ZOOMS:
            _zoom(table, shared, batch, room, wide(1), cut.feature)
        if fate & LARGE:
            room.stack[counts.waiting], counts.waiting = child, counts.waiting + 1
        elif fate & SMALL:
            left_open[counts.left_open], counts.left_open = child, counts.left_open + 1
    if inherited != NONE:
        nodes[0].slot = NONE


@inlined
def _write_split(node: Record, cut: Record, written: Record) -> None:
    written.threshold, written.gain, written.feature = cut.threshold, cut.gain, cut.feature
    written.left_size, written.missing = cut.left_size, cut.missing
    written.parent, written.branch, written.is_fragile = node.parent, node.branch, cut.is_fragile


@compiled
def _split_all(
    rules: Rules,
    borders: Borders,
    table: Table,
    shared: _Shared,
    batch: _Batch,
    room: _Room,
    least: int,
    splits: Array,
    left_open: Array,
) -> bool:
    """Split the waiting nodes, down to `least` rows. Returns whether it needs more room."""
    counts, node, cut = room.counts[0], batch.nodes[0], batch.cuts[0]
    while counts.waiting and not is_stopped(shared.stop):
        if counts.splits == len(splits):
            return True
        counts.waiting -= 1
        batch.nodes[0] = room.stack[counts.waiting]
        if _find_cut(rules, table, shared, batch, room):
            _refine(rules, table, shared, batch, room)
            if cut.gain >= rules.min_gain:
                _part(rules, table, shared, batch)
                _write_split(node, cut, splits[counts.splits])
                _open_children(rules, borders, table, shared, batch, room, least, left_open)
                counts.splits += 1
            elif cut.gain < 0:  # the bin that the cut stood in for had no legal cut
                again, room.stack[counts.waiting] = room.stack[counts.waiting], node
                again.legal_only, again.slot, again.first_draw = 1, NONE, 0
                counts.waiting += 1
        if node.slot != NONE:
            room.free[counts.free], counts.free = node.slot, counts.free + 1
    return False
