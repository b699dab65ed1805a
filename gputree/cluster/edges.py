"""Bin edges of a spread table: the client finds them, from values that the workers send."""

from typing import Any

import numpy as np

from gputree.cpu import quantize
from gputree.cpu.workers import Workers
from gputree.engine.bins import sample_groups
from gputree.engine.draws import stratum
from gputree.engine.pieces import positions_in
from gputree.spread import each, summed
from gputree.table import take_columns


def find_edges(
    X: Any, sampled: Any, n_categories: np.ndarray, n_bins: int, centred: bool, workers: Workers
) -> list[np.ndarray]:
    """As `quantize.find_edges`, from rows that are the sample already."""
    count, found = summed(len, sampled), []
    for group in sample_groups(count, X.shape[1], 1):
        sample = np.concatenate(each(take_columns, X, sampled, group), axis=1).T
        own = np.arange(count), n_categories[group]
        found.append(quantize.find_edges(sample, *own, n_bins, centred, workers))
    return list(map(np.concatenate, zip(*found, strict=True)))


def nearest_pivots(
    X: Any,
    rows: np.ndarray,
    feature: int,
    size: int,
    before: np.ndarray,
    sizes: np.ndarray,
    count: int,
) -> np.ndarray:
    """One worker's bids for `bins.zoom_pivot`: for each, a number of probes and then a value.

    It has these `rows` of a node of `size`: `sizes[block]` of them, after `before[block]` others.
    """
    values = take_columns(X, rows, slice(feature, feature + 1))[0]
    is_known = ~np.isnan(values)
    ranks = np.append(positions_in(before, sizes)[is_known], size)
    start, length, place = stratum(size, count, np.arange(count))
    found = ranks.searchsorted(start + place)
    wraps = ranks[found] >= start + length
    found[wraps] = ranks.searchsorted(start[wraps])
    probes = ranks[found] - start - place + wraps * length
    pivots = np.append(values[is_known], np.inf)[found] + 0.0
    return np.where(ranks[found] < start + length, [probes, pivots], np.inf)
