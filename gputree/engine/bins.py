"""Bin edges. A value's code is the number of edges below it; a missing value takes the last."""

import math

import numpy as np

from gputree.engine.arithmetic import count_below, midpoint
from gputree.engine.draws import stratum
from gputree.engine.records import Array, Record
from gputree.engine.table import Table, value_at
from gputree.jit import inlined

SAMPLE_ROWS_PER_BIN = 128
_SAMPLE_CELLS_AT_ONCE = 1 << 23


def code_dtype(n_bins: int) -> type:
    return np.uint8 if n_bins < 256 else np.uint16


def padded_width(n_features: int) -> int:
    """Rows of codes are whole 8-byte words, so that a GPU reads eight codes at a time."""
    return -(-n_features // 8) * 8


def sample_positions(n_entries: int, n_bins: int) -> np.ndarray:
    """The entries whose values set the edges: one from each equal part of the table."""
    n_samples = min(n_entries, SAMPLE_ROWS_PER_BIN * max(n_bins, 256))
    start, _, place = stratum(n_entries, n_samples, np.arange(n_samples))
    return start + place


def sample_groups(
    n_samples: int, n_features: int, at_least: int, most_cells: int = _SAMPLE_CELLS_AT_ONCE
) -> list[slice]:
    """Ranges of features whose samples are sorted together, in bounded memory."""
    width = max(1, min(most_cells // n_samples, -(-n_features // at_least)))
    return [slice(first, first + width) for first in range(0, n_features, width)]


@inlined
def code_of(edges: Array, value: float) -> int:
    return len(edges) + 1 if math.isnan(value) else count_below(edges, value)


@inlined
def count_known(sample: Array) -> int:
    """The number of values before the NaNs of a sorted sample."""
    return _count_up_to(sample, math.inf)


@inlined
def _count_up_to(ascending: Array, value: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _bin_end(sample: Array, start: int, capacity: int) -> int:
    """A bin takes as many whole runs of equal values as fit, and at least one."""
    end = start + capacity
    if end >= len(sample):
        return len(sample)
    if sample[end - 1] < sample[end]:
        return end
    if sample[start] < sample[end]:
        return count_below(sample, sample[end])
    return _count_up_to(sample, sample[end])


@inlined
def ample_capacity(n_known: int, n_bins: int) -> int:
    """A capacity that always fits, since two neighbouring bins together exceed it."""
    return n_known // (n_bins // 2) + 1


@inlined
def capacity_fits(sample: Array, capacity: int, n_bins: int) -> bool:
    """The least capacity that fits gives the most even bins, and frequent values their own."""
    start = 0
    for _ in range(n_bins):
        start = _bin_end(sample, start, capacity)
    return start == len(sample)


@inlined
def write_edges(sample: Array, capacity: int, edges: Array) -> None:
    """Spare bins go to values above and below the whole sample, which are rare by definition."""
    count = start = 0
    if len(sample) and capacity_fits(sample, capacity, len(edges) - 1):
        edges[0] = math.nextafter(sample[0], -math.inf)
        count = 1
    for index in range(count, len(edges)):
        if start < len(sample):
            start = _bin_end(sample, start, capacity)
            edges[index] = sample[start - 1]
            # Unsampled values stay out of a frequent value's bin, or refining would sort it all.
            if start + capacity < len(sample) and sample[start] == sample[start + capacity]:
                edges[index] = math.nextafter(sample[start], -math.inf)
        else:
            edges[index] = math.inf


@inlined
def _centre_edges(sample: Array, edges: Array) -> None:
    """Move each edge halfway to the next sampled value, for models whose thresholds are edges."""
    for index in range(len(edges)):
        below = _count_up_to(sample, edges[index])
        if 0 < below < len(sample):
            edges[index] = midpoint(sample[below - 1], sample[below]) + 0.0


@inlined
def _write_borders(sample: Array, edges: Array, borders: Array) -> None:
    """Where each bin begins, and the last one ends, within the sample's range."""
    low, high = (sample[0], sample[len(sample) - 1]) if len(sample) else (0.0, 0.0)
    borders[0], borders[len(edges) + 1] = low + 0.0, high + 0.0
    for index in range(len(edges)):
        borders[index + 1] = min(max(edges[index], low), high) + 0.0


@inlined
def finish_edges(
    sample: Array, centred: bool, n_categories: int, edges: Array, borders: Array
) -> None:
    if n_categories:  # each category's number is its code, as far as there are bins
        for index in range(len(edges)):
            edges[index] = index
    elif centred:
        _centre_edges(sample, edges)
    _write_borders(sample, edges, borders)


@inlined
def zoom_pivot(
    table: Table, rows: Array, node: Record, feature: int, index: int, count: int
) -> float:
    """A known value from part `index` of a node's entries. Sorted, these are its new edges."""
    start, length, place = stratum(node.size, count, index)
    for probe in range(length):
        value = value_at(table, rows[node.start + start + (place + probe) % length], feature)
        if not math.isnan(value):
            return value
    return math.inf


@inlined
def zoom_edge(pivots: Array, index: int) -> float:
    """A repeated pivot gets a bin of its own, so zooming always parts a feature that varies."""
    if index + 1 < len(pivots) and pivots[index] == pivots[index + 1]:
        return math.nextafter(pivots[index], -math.inf)
    return pivots[index]
