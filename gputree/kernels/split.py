"""Each node's best cut between bins, then inside the bins beside it."""

import math

import numpy as np

from gputree.engine.choices import Choice, better, no_choice
from gputree.engine.cuts import describe_cut, draws_held, scan_bins
from gputree.engine.records import CENSUS, CUT, NONE, Array, Entries, Rules, record
from gputree.engine.sweep import Amounts, add_entry, clear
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
from gputree.kernels.block import (
    block_best,
    block_max,
    block_number,
    block_scan,
    run_of,
    thread_and_count,
)
from gputree.kernels.launch import WARP, kernel, threads_for
from gputree.kernels.memory import Buffer, upload, zeros
from gputree.kernels.runtime import cuda, cupy
from gputree.kernels.state import State

_CHOICE = record(score="f8", gap="i8", code="i8")
_RUN_ROWS = 8  # the fewest window entries that are worth a thread


def find_cuts(state: State, nodes: np.ndarray) -> np.ndarray:
    rules, batch = state.rules, state.send(nodes)
    choices, cuts = (
        Buffer((len(nodes), state.histograms.shape[1]), _CHOICE),
        zeros(len(nodes), CUT),
    )
    _scan.launch(
        math.prod(choices.shape), WARP, rules, state.histograms, state.borders, batch, choices
    )
    _pick.launch(len(nodes), WARP, rules, state.histograms, batch, choices, cuts)
    return cuts.get()


@kernel
def _scan(rules: Rules, histograms: Array, borders: Array, nodes: Array, choices: Array) -> None:
    """A block per node and draw. Its threads share out the thresholds."""
    thread, n_threads = thread_and_count()
    index, turn = divmod(block_number(), choices.shape[1])
    node, own = nodes[index], no_choice()
    first, stop = draws_held(rules, node)
    if first + turn < stop:
        histogram = histograms[node.slot]
        own = scan_bins(rules, node, histogram, borders, first + turn, thread, n_threads, own)
    best = block_best(rules, own)
    if thread == 0:
        choice = choices[index, turn]
        choice.score, choice.gap, choice.code = best


@kernel
def _pick(rules: Rules, histograms: Array, nodes: Array, choices: Array, cuts: Array) -> None:
    thread, n_threads = thread_and_count()
    node, best = nodes[block_number()], no_choice()
    for turn in range(thread, choices.shape[1], n_threads):
        choice = choices[block_number(), turn]
        best = better(rules, best, Choice(choice.score, choice.gap, choice.code))
    best = block_best(rules, best)
    if thread == 0:
        describe_cut(rules, node, histograms[node.slot], best, cuts[block_number()])


def mark(state: State, pieces: np.ndarray, cuts: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Also keeps the values of window entries in the spare targets, for `refine`."""
    census, missing_code = Buffer((len(pieces), 2), CENSUS), state.histograms.shape[2] - 1
    _mark.per_block(
        len(pieces),
        state.table,
        state.codes,
        missing_code,
        state.entries.rows,
        state.send(pieces),
        state.send(cuts),
        state.send(sides),
        state.marks,
        state.spare.targets,
        census,
    )
    return census.get()


@kernel
def _mark(
    table: Table,
    codes: Array,
    missing_code: int,
    rows: Array,
    pieces: Array,
    cuts: Array,
    sides: Array,
    marks: Array,
    values: Array,
    census: Array,
) -> None:
    thread, n_threads = thread_and_count()
    piece = pieces[block_number()]
    cut = cuts[piece.node]
    lower = upper = (0, math.inf, -math.inf)  # a census of each window
    for position in range(piece.start + thread, piece.stop, n_threads):
        row = rows[position]
        if cut.subset != NONE:
            mark = subset_mark(sides, cut, value_at(table, row, cut.feature))
        else:
            mark = mark_of(cut, np.int64(codes[cut.tree, row, cut.feature]), missing_code)
        marks[position] = mark
        if mark >= LOW_WINDOW:
            values[position] = value = value_at(table, row, cut.feature)
            if mark == LOW_WINDOW:
                lower = (lower[0] + 1, min(lower[1], value), max(lower[2], value))
            else:
                upper = (upper[0] + 1, min(upper[1], value), max(upper[2], value))
    for side in range(2):
        size, low, high = upper if side else lower
        size, low, high = block_scan(size)[1], -block_max(-low), block_max(high)
        if thread == 0:
            counted = census[block_number(), side]
            counted.size, counted.low, counted.high = size, low, high


def refine(
    state: State,
    nodes: np.ndarray,
    pieces: np.ndarray,
    cuts: np.ndarray,
    windows: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    count = int(windows["size"].sum())
    keys, positions = _gathered(state, pieces, offsets, count)
    order = cupy.lexsort(keys)
    ranked, weights = Buffer(count, np.int64), Buffer(count, np.int64)
    targets = Buffer(count * state.rules.n_outputs, np.int64)
    found = Gathered(keys[0][order], positions[order], ranked, Amounts(weights, targets))
    threads = threads_for(-(-int(windows["size"].max()) // _RUN_ROWS))
    left = Buffer(
        (len(windows), threads, state.histograms.shape[3] - state.rules.weighted), np.int64
    )
    results = upload(windows)
    _search.launch(
        len(windows),
        threads,
        state.rules,
        state.histograms,
        state.entries,
        state.send(nodes),
        state.send(cuts),
        results,
        found,
        left,
    )
    return results.get()


def read_windows(
    state: State, pieces: np.ndarray, offsets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    keys, positions = _gathered(state, pieces, offsets, count)
    return keys[0].get(), positions.get()


def _gathered(state: State, pieces: np.ndarray, offsets: np.ndarray, count: int) -> tuple:
    keys, positions = cupy.empty((2, count), np.float64), cupy.empty(count, np.int32)
    marked = state.marks, state.spare.targets, state.send(pieces)
    _gather.per_block(len(pieces), *marked, upload(offsets), keys, positions)
    return keys, positions


@kernel
def _gather(
    marks: Array, values: Array, pieces: Array, offsets: Array, keys: Array, positions: Array
) -> None:
    """`keys` are the value, and a number that is one window's alone and rises with its offset."""
    taken = cuda.shared.array(2, np.int32)
    thread, n_threads = thread_and_count()
    piece = pieces[block_number()]
    if thread < 2:
        taken[thread] = 0
    cuda.syncthreads()
    for position in range(piece.start + thread, piece.stop, n_threads):
        side = np.int64(marks[position]) - LOW_WINDOW
        if side >= 0 and offsets[block_number(), side] != NONE:
            # The order is a race, but equal values are only ever summed together.
            item = offsets[block_number(), side] + cuda.atomic.add(taken, side, np.int32(1))
            keys[0, item], keys[1, item] = values[position], 2 * piece.node + side
            positions[item] = position


@kernel
def _search(
    rules: Rules,
    histograms: Array,
    entries: Entries,
    nodes: Array,
    cuts: Array,
    windows: Array,
    found: Gathered,
    lefts: Array,
) -> None:
    """A block per window, and a run of its sorted entries per thread."""
    thread, n_threads = thread_and_count()
    window, left = windows[block_number()], lefts[block_number(), thread]
    node, cut = nodes[window.node], cuts[window.node]
    bins = histograms[node.slot, cut.column]
    start, stop = run_of(window.size, thread, n_threads)
    load_window(rules, node, entries, window, found, start, stop)
    clear(left)
    for item in range(window.offset + start, window.offset + stop):
        add_entry(rules, left, found.amounts, item)
    for channel in range(len(left)):
        earlier_runs = block_scan(left[channel])[0]
        left[channel] = earlier_runs + before_window(bins, cut, window, rules.weighted + channel)
    own = sweep_window(rules, node, bins, cut, window, found, start, stop, left)
    best = block_best(rules, own)
    if thread == 0:
        describe_window(rules, node, bins, cut, window, found, best)
