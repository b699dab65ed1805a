"""Marked entries to their children: out to the spare entries, then back."""

import numpy as np

from gputree.engine.fixed_point import measure_extent
from gputree.engine.partition import (
    child_anchor,
    child_range,
    copy_entry,
    destinations,
    settle_side,
)
from gputree.engine.pieces import first_pieces
from gputree.engine.records import EXTENT, Array, Entries, Rules
from gputree.engine.table import Table
from gputree.engine.windows import RIGHT
from gputree.kernels.block import (
    ALL_LANES,
    block_max,
    block_number,
    block_scan,
    run_of,
    thread_and_count,
)
from gputree.kernels.launch import WARP, kernel
from gputree.kernels.memory import Buffer, upload
from gputree.kernels.runtime import cuda, cupy
from gputree.kernels.state import State


def partition(state: State, nodes: np.ndarray, pieces: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    rules, entries, spare, marks = state.rules, state.entries, state.spare, state.marks
    n_blocks, firsts = len(pieces), upload(first_pieces(pieces))
    batch = state.send(nodes), state.send(pieces), state.send(cuts)
    rights = _rights_of(state, pieces, cuts)
    plain = rules._replace(extras=())  # which spares compiling twice
    _scatter.per_block(n_blocks, plain, entries, marks, *batch, cupy.cumsum(rights), firsts, spare)
    extents = Buffer((n_blocks, 2), EXTENT)
    _copy_back.per_block(n_blocks, rules, spare, *batch, entries, extents)
    return extents.get()


def count_rights(state: State, pieces: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return _rights_of(state, pieces, cuts).get()[1:]


def _rights_of(state: State, pieces: np.ndarray, cuts: np.ndarray) -> Array:
    """After a zero, how many entries of each piece go right."""
    rights, batch = cupy.zeros(len(pieces) + 1, np.int64), (state.send(pieces), state.send(cuts))
    _count_rights.per_block(
        len(pieces), state.table, state.entries.rows, state.marks, *batch, rights
    )
    return rights


@kernel
def _count_rights(
    table: Table, rows: Array, marks: Array, pieces: Array, cuts: Array, rights: Array
) -> None:
    thread, n_threads = thread_and_count()
    piece = pieces[block_number()]
    count = 0
    for position in range(piece.start + thread, piece.stop, n_threads):
        count += settle_side(table, rows, marks, cuts[piece.node], position)
    count = block_scan(count)[1]
    if thread == 0:
        rights[block_number() + 1] = count


@kernel
def _scatter(
    rules: Rules,
    entries: Entries,
    marks: Array,
    nodes: Array,
    pieces: Array,
    cuts: Array,
    rights_before: Array,
    firsts: Array,
    spare: Entries,
) -> None:
    """Each warp takes a run of the piece, 32 entries at a time, and needs no barrier meanwhile."""
    thread, n_threads = thread_and_count()
    warp, lane = divmod(thread, WARP)
    piece = pieces[block_number()]
    start, stop = run_of(piece.stop - piece.start, warp, n_threads // WARP)
    count = 0
    for position in range(piece.start + start + lane, piece.start + stop, WARP):
        count += marks[position] & RIGHT
    passed = cuda.shfl_sync(ALL_LANES, block_scan(count)[0], 0)  # entries that went right
    before = rights_before[block_number()] - rights_before[firsts[piece.node]]
    left, right = destinations(nodes[piece.node], cuts[piece.node], piece, before)
    for first in range(start, stop, WARP):
        index = first + lane
        goes_right = index < stop and marks[piece.start + index] & RIGHT != 0
        votes = np.int64(cuda.ballot_sync(ALL_LANES, goes_right)) & ALL_LANES
        rank = passed + cuda.popc(votes & (1 << lane) - 1)
        if index < stop:
            place = right + rank if goes_right else left + index - rank
            copy_entry(rules, entries, piece.start + index, spare, place)
        passed += cuda.popc(votes)


@kernel
def _copy_back(
    rules: Rules,
    spare: Entries,
    nodes: Array,
    pieces: Array,
    cuts: Array,
    entries: Entries,
    extents: Array,
) -> None:
    thread, n_threads = thread_and_count()
    piece = pieces[block_number()]
    for position in range(piece.start + thread, piece.stop, n_threads):
        copy_entry(rules, spare, position, entries, position)
    for side in range(2):
        start, stop = child_range(nodes[piece.node], cuts[piece.node], piece, side)
        anchor = child_anchor(nodes[piece.node], cuts[piece.node], spare, side)
        low, high, heaviest = measure_extent(rules, spare, start + thread, stop, n_threads, anchor)
        low, high, heaviest = -block_max(-low), block_max(high), block_max(heaviest)
        if thread == 0:
            extent = extents[block_number(), side]
            extent.low, extent.high, extent.heaviest, extent.anchor = low, high, heaviest, anchor
