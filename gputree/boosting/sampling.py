"""The rows whose values set a boosted fit's bin edges."""

import numpy as np

from gputree.engine.bins import sample_positions
from gputree.engine.records import Array
from gputree.spread import (
    Blocks,
    block_sums,
    blocks_of,
    each,
    kept,
    own_points,
    rows_at,
    stretches_of,
    summed,
)
from gputree.sums import span_of, whole_weights


def rows_for_edges(weights: Array, is_weighted: bool, n_bins: int) -> Array:
    """Under uneven weights, half are drawn by weight. The others keep light rows' values apart."""
    rows, blocks = kept(_training_rows, weights), blocks_of(weights)
    ranks = sample_positions(summed(len, rows), n_bins)
    own_weights = kept(np.take, weights, rows) if is_weighted else None
    if own_weights is None or len(set(span_of(own_weights))) == 1:
        return rows_at(rows, blocks, ranks)
    chosen, count = sample_positions(2 * len(ranks), n_bins), len(ranks)
    even, whole = rows_at(rows, blocks, ranks[chosen[chosen < count]]), whole_weights(own_weights)
    stretches = stretches_of(blocks, each(_block_weights, whole, rows, blocks))
    points = (chosen[chosen >= count] - count + 0.5) / count * stretches[0][0, -1]
    return kept(_with_rows_by_weight, even, rows, whole, stretches, points)


def _training_rows(weights: np.ndarray) -> np.ndarray:
    return np.flatnonzero(weights > 0)


def _block_weights(whole: np.ndarray, rows: np.ndarray, blocks: Blocks) -> np.ndarray:
    return block_sums(whole, blocks.among(rows))


def _with_rows_by_weight(
    even: np.ndarray, rows: np.ndarray, whole: np.ndarray, stretches: np.ndarray, points: np.ndarray
) -> np.ndarray:
    return np.append(even, rows[np.searchsorted(np.cumsum(whole), own_points(stretches, points))])
