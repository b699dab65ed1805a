"""Bin edges of a spread table: the client finds them, from values that the workers send."""

from typing import Any

import numpy as np

from gputree.cpu import quantize
from gputree.cpu.taking import take_columns
from gputree.engine.bins import sample_groups
from gputree.engine.draws import stratum
from gputree.engine.pieces import positions_in
from gputree.spread import each, summed
from gputree.workers import Workers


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
    column, ranks = slice(feature, feature + 1), positions_in(before, sizes)
    probes, found = _first_probed(ranks, size, count)
    values = take_columns(X, rows[found], column)[0]
    if np.isnan(values).any():
        is_known = ~np.isnan(take_columns(X, rows, column)[0])
        probes, found = _first_probed(ranks[is_known], size, count)
        values = take_columns(X, rows[is_known][found], column)[0]
    bids = np.array([probes, probes])
    bids[1, probes < np.inf] = values + 0.0
    return bids


def _first_probed(ranks: np.ndarray, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """How many probes reach one of these ranks in each stratum, and which one, if any do."""
    (start, length, place), ranks = stratum(size, count, np.arange(count)), np.append(ranks, size)
    found = ranks.searchsorted(start + place)
    wraps = ranks[found] >= start + length
    found[wraps] = ranks.searchsorted(start[wraps])
    is_reached = ranks[found] < start + length
    return np.where(is_reached, ranks[found] - start - place + wraps * length, np.inf), found[
        is_reached
    ]
