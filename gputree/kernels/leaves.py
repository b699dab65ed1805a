"""Each leaf's summary. A thread takes a *run*: one leaf's entries within one aligned stretch."""

import numpy as np

from gputree.engine.fixed_point import measure_extent
from gputree.engine.leaves import LeafFrame, leaf_frame, leaf_term, summarize, summary_width
from gputree.engine.records import Array, Entries, Rules
from gputree.kernels.block import grid_thread
from gputree.kernels.launch import device_function, kernel
from gputree.kernels.memory import Buffer, upload
from gputree.kernels.runtime import cuda, cupy
from gputree.kernels.state import State

_STRETCH = 64


def summarize_leaves(state: State, borders: np.ndarray) -> np.ndarray:
    rules = state.rules._replace(extras=())  # which spares compiling twice
    n_leaves, width = len(borders) - 1, summary_width(rules)
    n_runs, limits = n_leaves + int(borders[-1]) // _STRETCH, upload(borders)
    maxima = cupy.full((n_leaves, 3), -np.inf, np.float64)
    limbs = cupy.zeros((n_leaves, width, 2), np.int64)
    summaries = Buffer((n_leaves, width), np.float64)
    _measure.for_each(n_runs, rules, state.entries, limits, maxima)
    _add_terms.for_each(n_runs * width, rules, state.entries, limits, maxima, limbs)
    _summarize.for_each(n_leaves, rules, maxima, limbs, summaries)
    return summaries.get()


@device_function
def _locate(borders: Array, run: int) -> tuple[int, int, int]:
    """A run's leaf, start and stop. Leaf i has the runs from `i + borders[i] // _STRETCH` on."""
    leaf, last = 0, len(borders) - 2
    while leaf < last:
        middle = (leaf + last + 1) >> 1
        if middle + borders[middle] // _STRETCH <= run:
            leaf = middle
        else:
            last = middle - 1
    start = (run - leaf) * _STRETCH
    return leaf, max(start, borders[leaf]), min(start + _STRETCH, borders[leaf + 1])


@device_function
def _frame(rules: Rules, maxima: Array, leaf: int) -> LeafFrame:
    return leaf_frame(rules, -maxima[leaf, 0], maxima[leaf, 1], maxima[leaf, 2])


@kernel
def _measure(count: int, rules: Rules, entries: Entries, borders: Array, maxima: Array) -> None:
    if grid_thread() < count:
        leaf, start, stop = _locate(borders, grid_thread())
        low, high, heaviest = measure_extent(rules, entries, start, stop, 1, 0)
        cuda.atomic.max(maxima, (leaf, 0), -low)
        cuda.atomic.max(maxima, (leaf, 1), high)
        cuda.atomic.max(maxima, (leaf, 2), heaviest)


@kernel
def _add_terms(
    count: int, rules: Rules, entries: Entries, borders: Array, maxima: Array, limbs: Array
) -> None:
    if grid_thread() >= count:
        return
    run, channel = divmod(grid_thread(), limbs.shape[1])
    leaf, start, stop = _locate(borders, run)
    frame = _frame(rules, maxima, leaf)
    upper = lower = 0
    for position in range(start, stop):
        if not rules.n_classes or entries.targets[position] == channel:
            term = leaf_term(rules, frame, entries, position, channel)
            upper, lower = upper + term[0], lower + term[1]
    if upper:
        cuda.atomic.add(limbs, (leaf, channel, 0), upper)
    if lower:
        cuda.atomic.add(limbs, (leaf, channel, 1), lower)


@kernel
def _summarize(count: int, rules: Rules, maxima: Array, limbs: Array, summaries: Array) -> None:
    leaf = grid_thread()
    if leaf < count:
        summarize(rules, _frame(rules, maxima, leaf), limbs[leaf], summaries[leaf])
