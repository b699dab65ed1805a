"""One member's rows of a node, counted into a cumulative histogram."""

import numpy as np

from gputree.cpu.boost.team import Binned
from gputree.cpu.intrinsics import LOOKAHEAD, add_pair, aligned_zeros, prefetch
from gputree.engine.arithmetic import at
from gputree.engine.boost.losses import LOW_HALF
from gputree.engine.boost.records import GRADIENT, HESSIAN, MISSING, N_CODES, SIZE
from gputree.engine.records import Array
from gputree.jit import inlined

# A tile's bin is two words: the gradient, and the hessian << 16 | the rows. The padding keeps one
# bin of every feature from falling into the same cache set.
_STRIDE = 2 * N_CODES + 8
_COUNT_BITS = 16
_MOST_ROWS = (1 << _COUNT_BITS) - 1
_BLOCK_ROWS = 2048
_WIDTH = 32  # features that are counted together, so that their bins stay in cache


def make_tile(n_features: int) -> np.ndarray:
    """It holds zeros before and after each count."""
    return aligned_zeros((n_features * _STRIDE,), np.int64)


@inlined
def _count_block(
    codes: Array, slopes: Array, rows: Array, count: int, tile: Array, n_features: int
) -> None:
    """The first `count` of `rows`. The later ones are fetched meanwhile."""
    n_groups, last = (n_features + _WIDTH - 1) // _WIDTH, len(rows) - 1
    for group in range(n_groups):
        first = n_features * group // n_groups
        width, cells = n_features * (group + 1) // n_groups - first, tile[first * _STRIDE :]
        for position in range(count):
            later = rows[at(min(position + LOOKAHEAD, last))]
            prefetch(codes, later * codes.shape[1] + first)
            prefetch(slopes, later)
            row = at(rows[position])
            gradient, rest = slopes[row] >> 32, (slopes[row] & LOW_HALF) << _COUNT_BITS | 1
            own = codes[row]
            for turn in range(_WIDTH):
                if turn < width:
                    add_pair(cells, turn * _STRIDE + 2 * own[at(first + turn)], gradient, rest)


@inlined
def _empty_into(cells: Array, n_codes: int, adds: bool, bins: Array) -> None:
    cells[2 * n_codes], cells[2 * n_codes + 1] = cells[2 * MISSING], cells[2 * MISSING + 1]
    sizes, gradients, hessians = bins[SIZE], bins[GRADIENT], bins[HESSIAN]
    gradient = rest = 0
    for code in range(n_codes + 1):
        gradient, rest = gradient + cells[at(2 * code)], rest + cells[at(2 * code + 1)]
        if adds:
            gradients[code] += gradient
            sizes[code] += rest & _MOST_ROWS
            hessians[code] += rest >> _COUNT_BITS
        else:
            gradients[code], hessians[code] = gradient, rest
    for code in range(0 if adds else n_codes + 1):
        sizes[code], hessians[code] = hessians[code] & _MOST_ROWS, hessians[code] >> _COUNT_BITS
    for cell in range(2 * n_codes + 2):
        cells[cell] = 0
    cells[2 * MISSING] = cells[2 * MISSING + 1] = 0


@inlined
def count_rows(binned: Binned, slopes: Array, rows: Array, tile: Array, histogram: Array) -> None:
    for start in range(0, max(1, len(rows)), _MOST_ROWS):
        stop = min(start + _MOST_ROWS, len(rows))
        for block in range(start, stop, _BLOCK_ROWS):
            count = min(_BLOCK_ROWS, stop - block)
            _count_block(binned.by_row, slopes, rows[block:], count, tile, len(binned.features))
        for feature, described in enumerate(binned.features):
            _empty_into(tile[feature * _STRIDE :], described.n_codes, start > 0, histogram[feature])


@inlined
def add_bins(bins: Array, sign: int, other: Array, n_codes: int) -> None:
    for channel in range(len(bins)):
        ours, theirs = bins[channel], other[channel]
        for code in range(n_codes + 1):
            ours[code] += sign * theirs[code]
