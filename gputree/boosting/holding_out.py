"""An even draw of rows from each class, which does not depend on how the table is partitioned."""

from itertools import pairwise

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.draws import hashed, shuffled
from gputree.engine.pieces import starts_of
from gputree.engine.records import Array
from gputree.jit import compiled
from gputree.spread import Blocks, blocks_of, each, kept, sums_before


def drawn_evenly(
    weights: Array, classes: Array | None, n_classes: int, count: int, seed: int
) -> Array:
    """Mark `count` rows of positive weight, from each class in proportion. Each keeps one back."""
    groups, blocks = kept(_groups_of, weights, classes, n_classes), blocks_of(weights)
    counts = each(_count_groups, groups, blocks, n_classes)
    sizes = sum(own.sum(axis=0) for own in counts)
    ends = np.cumsum(np.maximum(sizes - (classes is not None), 0)).tolist()
    # Of evenly spaced points among all the rows on offer, how many lie before each class's end.
    count, room = min(count, ends[-1]), max(1, ends[-1])
    quotas = np.diff([0, *(-((room - 2 * count * end) // (2 * room)) for end in ends)])
    return kept(_mark, groups, blocks, sums_before(blocks, counts), sizes, quotas, seed)


def _groups_of(weights: np.ndarray, classes: np.ndarray | None, n_classes: int) -> np.ndarray:
    """Rows without weight come after the last class."""
    return np.where(weights > 0, 0 if classes is None else classes, n_classes).astype(np.int32)


def _count_groups(groups: np.ndarray, blocks: Blocks, n_classes: int) -> np.ndarray:
    runs = (groups[start:stop] for start, stop in pairwise(blocks.borders))
    return np.array([np.bincount(run, minlength=n_classes + 1)[:-1] for run in runs])


def _mark(
    groups: np.ndarray,
    blocks: Blocks,
    before: np.ndarray,
    sizes: np.ndarray,
    quotas: np.ndarray,
    seed: int,
) -> np.ndarray:
    firsts, is_drawn = starts_of(sizes), np.zeros(sizes.sum() // 8 + 1, np.uint8)
    marks = np.zeros(len(groups), bool)
    _draw_ranks(firsts, sizes, quotas, seed, is_drawn)
    _mark_ranks(groups, blocks.borders, firsts + before, is_drawn, marks)
    return marks


@compiled
def _draw_ranks(firsts: Array, sizes: Array, quotas: Array, seed: int, is_drawn: Array) -> None:
    """Set a bit for each drawn row, in the order of classes and then of rows."""
    for group, size in enumerate(sizes):
        for draw in range(quotas[group]):
            rank = firsts[group] + shuffled(size, hashed(seed, -1 - group), draw)
            is_drawn[at(rank >> 3)] |= 1 << (rank & 7)


@compiled
def _mark_ranks(groups: Array, borders: Array, ranks: Array, is_drawn: Array, marks: Array) -> None:
    """`ranks[block, class]` is that of the next row."""
    for block in range(len(ranks)):
        for row in range(borders[block], borders[block + 1]):
            group = groups[at(row)]
            if group < ranks.shape[1]:
                rank = ranks[block, at(group)]
                marks[at(row)], ranks[block, at(group)] = (
                    is_drawn[at(rank >> 3)] >> (rank & 7) & 1,
                    rank + 1,
                )
