"""Each node's best cut between bins, then inside the bins beside it."""

import math
from typing import NamedTuple

import numpy as np

from gputree.cpu.intrinsics import LOOKAHEAD, prefetch, prefetch_value
from gputree.cpu.state import State
from gputree.engine.arithmetic import at
from gputree.engine.choices import is_too_late, no_choice
from gputree.engine.cuts import describe_cut, draws_held, scan_bins
from gputree.engine.records import CENSUS, CUT, NONE, Array, Entries, Rules
from gputree.engine.sweep import Amounts
from gputree.engine.table import Table, value_at
from gputree.engine.windows import (
    LOW_WINDOW,
    Gathered,
    before_window,
    describe_window,
    load_window,
    mark_of,
    subset_mark,
    sweep_window,
)
from gputree.jit import compiled
from gputree.workers import spans_by, spans_of

SCAN_TASK_BYTES = 1 << 20
REFINE_TASK_ROWS = 4096


class _Bins(NamedTuple):
    """Part of a CUT, in registers. The compiler must assume that each mark changes a record."""

    low_bin: int
    high_bin: int
    missing: int


def find_cuts(state: State, nodes: np.ndarray) -> np.ndarray:
    cuts = np.zeros(len(nodes), CUT)
    state.workers.run(
        lambda span: scan_nodes(
            state.rules, state.histograms, state.borders, nodes[span], cuts[span]
        ),
        spans_of(len(nodes), SCAN_TASK_BYTES // state.histograms[0].nbytes),
    )
    return cuts


@compiled
def scan_nodes(rules: Rules, histograms: Array, borders: Array, nodes: Array, cuts: Array) -> None:
    for index, node in enumerate(nodes):
        histogram, best = histograms[node.slot], no_choice()
        first, stop = draws_held(rules, node)
        for draw in range(first, stop):
            if is_too_late(rules, best, draw):
                break
            best = scan_bins(rules, node, histogram, borders, draw, 0, 1, best)
        describe_cut(rules, node, histogram, best, cuts[index])


def mark(state: State, pieces: np.ndarray, cuts: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Also lists each piece's window entries in its part of the spare entries, for `refine`."""
    census = np.empty((len(pieces), 2), CENSUS)
    rows, missing_code = state.entries.rows, state.histograms.shape[2] - 1
    state.workers.run(
        lambda span: mark_pieces(
            state.table,
            state.codes,
            missing_code,
            rows,
            pieces[span],
            cuts,
            sides,
            state.marks,
            state.spare,
            census[span],
        ),
        spans_by(pieces["part"]),
    )
    return census


@compiled
def mark_pieces(
    table: Table,
    all_codes: Array,
    missing_code: int,
    rows: Array,
    pieces: Array,
    cuts: Array,
    sides: Array,
    marks: Array,
    listed: Entries,
    census: Array,
) -> None:
    for index, piece in enumerate(pieces):
        cut = cuts[piece.node]
        feature, start, stop = cut.feature, piece.start, piece.stop
        codes, end = all_codes[cut.tree], start
        if cut.subset != NONE:
            for position in range(start, stop):
                category = value_at(table, rows[at(position)], feature)
                marks[at(position)] = subset_mark(sides, cut, category)
        else:
            sought = _Bins(cut.low_bin, cut.high_bin, cut.missing)
            for position in range(start, stop):
                later = rows[at(min(position + LOOKAHEAD, stop - 1))]
                prefetch(codes, later * codes.shape[1] + feature)
                code = codes[at(rows[at(position)]), at(feature)]
                marks[at(position)] = mark = mark_of(sought, code, missing_code)
                listed.rows[at(end)] = position
                end += mark >= LOW_WINDOW
        if end < stop:
            listed.rows[end] = NONE
        for counted in census[index]:
            counted.size, counted.low, counted.high = 0, math.inf, -math.inf
        for item in range(start, end):
            prefetch_value(
                table, rows[at(listed.rows[at(min(item + LOOKAHEAD, end - 1))])], feature
            )
            position = listed.rows[at(item)]
            listed.targets[at(item)] = value = value_at(table, rows[at(position)], feature)
            counted = census[index, at(marks[at(position)] - LOW_WINDOW)]
            counted.size += 1
            counted.low, counted.high = min(counted.low, value), max(counted.high, value)


def refine(
    state: State,
    nodes: np.ndarray,
    pieces: np.ndarray,
    cuts: np.ndarray,
    windows: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    found = read_windows(state, pieces, offsets, int(windows["size"].sum()))
    return search_windows(state, state.entries, nodes, cuts, windows, *found)


def read_windows(
    state: State, pieces: np.ndarray, offsets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    values, positions = np.empty(count), np.empty(count, np.int32)
    gather_windows(state.spare, state.marks, pieces, offsets.copy(), values, positions)
    return values, positions


def gathered(rules: Rules, values: np.ndarray, positions: np.ndarray) -> Gathered:
    ranked, weights, targets = (
        np.empty(len(values) * n, np.int64) for n in (1, 1, rules.n_outputs)
    )
    return Gathered(values, positions, ranked, Amounts(weights, targets))


def search_windows(
    state: State,
    entries: Entries,
    nodes: np.ndarray,
    cuts: np.ndarray,
    windows: np.ndarray,
    values: np.ndarray,
    positions: np.ndarray,
) -> np.ndarray:
    found = gathered(state.rules, values, positions)

    def search(span: slice) -> None:
        own = windows[span]
        items = slice(own["offset"][0], own["offset"][-1] + own["size"][-1])
        order = np.argsort(values[items])
        if len(own) > 1:  # a stable sort of 16-bit integers is a radix sort
            window_of = np.repeat(np.arange(len(own), dtype=np.uint16), own["size"])
            order = order[np.argsort(window_of[order], kind="stable")]
        values[items], positions[items] = values[items][order], positions[items][order]
        left = np.empty(state.histograms.shape[3] - state.rules.weighted, np.int64)
        sweep_windows(state.rules, state.histograms, entries, nodes, cuts, own, found, left)

    state.workers.run(search, spans_by(windows["offset"] // REFINE_TASK_ROWS))
    return windows


@compiled
def gather_windows(
    listed: Entries, marks: Array, pieces: Array, cursors: Array, values: Array, positions: Array
) -> None:
    for index, piece in enumerate(pieces):
        if cursors[index, 0] == NONE and cursors[index, 1] == NONE:
            continue
        for item in range(piece.start, piece.stop):
            position = listed.rows[item]
            if position == NONE:
                break
            side = marks[position] - LOW_WINDOW
            cursor = cursors[index, side]
            if cursor != NONE:
                values[cursor], positions[cursor] = listed.targets[item], position
                cursors[index, side] += 1


@compiled
def sweep_windows(
    rules: Rules,
    histograms: Array,
    entries: Entries,
    nodes: Array,
    cuts: Array,
    windows: Array,
    found: Gathered,
    left: Array,
) -> None:
    for window in windows:
        node, cut = nodes[window.node], cuts[window.node]
        bins = histograms[node.slot, cut.column]
        load_window(rules, node, entries, window, found, 0, window.size)
        for channel in range(len(left)):
            left[channel] = before_window(bins, cut, window, rules.weighted + channel)
        best = sweep_window(rules, node, bins, cut, window, found, 0, window.size, left)
        describe_window(rules, node, bins, cut, window, found, best)
