"""Marked entries to their children: out to the spare entries, then back."""

import numpy as np

from gputree.cpu.state import State
from gputree.engine.arithmetic import at, choose
from gputree.engine.fixed_point import measure_extent
from gputree.engine.partition import (
    child_anchor,
    child_range,
    copy_entry,
    copy_into,
    destinations,
    settle_side,
)
from gputree.engine.pieces import first_pieces, starts_of
from gputree.engine.records import EXTENT, NONE, Array, Entries, Rules
from gputree.engine.table import Table
from gputree.engine.windows import RIGHT
from gputree.jit import compiled, inlined
from gputree.workers import spans_by


def partition(state: State, nodes: np.ndarray, pieces: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    rules, entries, spare, marks = state.rules, state.entries, state.spare, state.marks
    spans = spans_by(pieces["part"])
    before = starts_of(count_rights(state, pieces, cuts))
    before -= before[first_pieces(pieces)][pieces["node"]]
    state.workers.run(
        lambda span: scatter(rules, entries, marks, nodes, pieces[span], cuts, before[span], spare),
        spans,
    )
    extents = np.empty((len(pieces), 2), EXTENT)
    state.workers.run(
        lambda span: copy_back(rules, spare, nodes, pieces[span], cuts, entries, extents[span]),
        spans,
    )
    return extents


def count_rights(state: State, pieces: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    rights, listed = np.empty(len(pieces), np.int64), state.spare.rows
    # This reads only a byte per entry, which is less work than waking the threads.
    settle_sides(state.table, state.entries.rows, listed, state.marks, pieces, cuts, rights)
    return rights


@compiled
def settle_sides(
    table: Table,
    rows: Array,
    listed: Array,
    marks: Array,
    pieces: Array,
    cuts: Array,
    rights: Array,
) -> None:
    for index, piece in enumerate(pieces):
        cut = cuts[piece.node]
        if cut.split_window != NONE:
            for position in listed[piece.start : piece.stop]:
                if position == NONE:
                    break
                settle_side(table, rows, marks, cut, position)
        count = 0
        own = marks[piece.start : piece.stop]
        for position in range(len(own)):
            count += own[position] & RIGHT
        rights[index] = count


@compiled
def scatter(
    rules: Rules,
    entries: Entries,
    marks: Array,
    nodes: Array,
    pieces: Array,
    cuts: Array,
    rights_before: Array,
    spare: Entries,
) -> None:
    for index, piece in enumerate(pieces):
        left, right = destinations(nodes[piece.node], cuts[piece.node], piece, rights_before[index])
        for position in range(piece.start, piece.stop):
            side = marks[at(position)] & RIGHT
            copy_entry(rules, entries, position, spare, choose(side != 0, right, left))
            left += 1 - side
            right += side


@inlined
def copy_entries(rules: Rules, source: Entries, start: int, stop: int, target: Entries) -> None:
    copy_into(source.rows[start:stop], target.rows[start:stop])
    copy_into(source.targets[start:stop], target.targets[start:stop])
    if rules.weighted:
        copy_into(source.weights[start:stop], target.weights[start:stop])


@compiled
def copy_back(
    rules: Rules,
    spare: Entries,
    nodes: Array,
    pieces: Array,
    cuts: Array,
    entries: Entries,
    extents: Array,
) -> None:
    for index, piece in enumerate(pieces):
        copy_entries(rules, spare, piece.start, piece.stop, entries)
        for side, extent in enumerate(extents[index]):
            start, stop = child_range(nodes[piece.node], cuts[piece.node], piece, side)
            extent.anchor = child_anchor(nodes[piece.node], cuts[piece.node], spare, side)
            extent.low, extent.high, extent.heaviest = measure_extent(
                rules, entries, start, stop, 1, extent.anchor
            )
