"""One member's rows of a node, counted into a cumulative histogram."""

import numpy as np

from gputree.cpu.boost.team import Binned
from gputree.cpu.boost.unusual import Unusual
from gputree.cpu.intrinsics import LOOKAHEAD, add_pair, aligned_zeros, prefetch
from gputree.engine.arithmetic import at
from gputree.engine.boost.losses import LOW_HALF
from gputree.engine.boost.records import GRADIENT, HESSIAN, MISSING, N_CODES, SIZE
from gputree.engine.records import Array
from gputree.jit import inlined

# A tile's bin is two words: the gradient, and the hessian << 16 | the rows. The padding keeps one
# bin of every feature from falling into the same cache set.
_PADDING = 8
_STRIDE = 2 * N_CODES + _PADDING
_LINE_ITEMS = 16
_COUNT_BITS = 16
_MOST_ROWS = (1 << _COUNT_BITS) - 1
_BLOCK_ROWS = 2048
_CACHED_ROWS = 8192
_WIDTH = 32  # features that are counted together, so that their bins stay in cache


def make_tile(n_features: int) -> np.ndarray:
    """It holds zeros before and after each count."""
    return aligned_zeros((n_features * _STRIDE,), np.int64)


@inlined
def _words_of(slopes: int) -> tuple[int, int]:
    return slopes >> 32, (slopes & LOW_HALF) << _COUNT_BITS | 1


@inlined
def _count_block(
    codes: Array, slopes: Array, rows: Array, count: int, tile: Array, features: tuple[int, int]
) -> None:
    """The first `count` of `rows`. The later ones are fetched meanwhile."""
    n_features, last = features[1] - features[0], len(rows) - 1
    n_groups = (n_features + _WIDTH - 1) // _WIDTH
    for group in range(n_groups):
        before = n_features * group // n_groups
        width, cells = n_features * (group + 1) // n_groups - before, tile[before * _STRIDE :]
        first = features[0] + before
        for position in range(count):
            later = rows[at(min(position + LOOKAHEAD, last))]
            prefetch(codes, later * codes.shape[1] + first)
            prefetch(slopes, later)
            row = at(rows[position])
            gradient, rest = _words_of(slopes[row])
            own = codes[row]
            for turn in range(_WIDTH):
                if turn < width:
                    add_pair(cells, turn * _STRIDE + 2 * own[at(first + turn)], gradient, rest)


@inlined
def _count_unusual(unusual: Unusual, slopes: Array, rows: Array, tile: Array) -> tuple[int, int]:
    """Returns the two words of a bin that holds all the rows."""
    starts, listed, last, gradients, rests = unusual.starts, unusual.listed, len(rows) - 1, 0, 0
    for position in range(len(rows)):
        later = rows[at(min(position + LOOKAHEAD, last))]
        prefetch(starts, later)
        prefetch(slopes, later)
        sooner = starts[at(rows[at(min(position + LOOKAHEAD // 2, last))])]
        prefetch(listed, sooner)
        prefetch(listed, sooner + _LINE_ITEMS)
        row = at(rows[position])
        gradient, rest = _words_of(slopes[row])
        gradients, rests = gradients + gradient, rests + rest
        for place in range(at(starts[row]), at(starts[row + at(1)])):
            cell = listed[place]
            add_pair(tile, 2 * cell + _PADDING * (cell // N_CODES), gradient, rest)
    return gradients, rests


@inlined
def _fill_usual(cells: Array, n_codes: int, usual: int, whole: tuple[int, int]) -> None:
    gradient, rest = whole[0] - cells[2 * MISSING], whole[1] - cells[2 * MISSING + 1]
    for code in range(n_codes):
        gradient, rest = gradient - cells[at(2 * code)], rest - cells[at(2 * code + 1)]
    cells[2 * usual], cells[2 * usual + 1] = gradient, rest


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
def count_rows(
    binned: Binned, slopes: Array, rows: Array, features: tuple, tile: Array, histogram: Array
) -> None:
    """Into some features' bins, which must be all of them if the unusual codes are listed."""
    usual = binned.unusual.usual
    for start in range(0, max(1, len(rows)), _MOST_ROWS):
        stop = min(start + _MOST_ROWS, len(rows))
        whole = _count_unusual(binned.unusual, slopes, rows[start : stop * (len(usual) > 0)], tile)
        # Few rows stay in the cache, so there a small tile serves one group after another.
        width = _WIDTH if len(rows) <= _CACHED_ROWS and not len(usual) else len(binned.features)
        for first in range(features[0], features[1], width):
            group = first, min(first + width, features[1])
            for block in range(start, start if len(usual) else stop, _BLOCK_ROWS):
                count = min(_BLOCK_ROWS, stop - block)
                _count_block(binned.by_row, slopes, rows[block:], count, tile, group)
            for feature in range(group[0], group[1]):
                cells, n_codes = (
                    tile[(feature - first) * _STRIDE :],
                    binned.features[feature].n_codes,
                )
                if len(usual):
                    _fill_usual(cells, n_codes, usual[feature], whole)
                _empty_into(cells, n_codes, start > 0, histogram[feature])


@inlined
def add_bins(bins: Array, sign: int, other: Array, n_codes: int) -> None:
    for channel in range(len(bins)):
        ours, theirs = bins[channel], other[channel]
        for code in range(n_codes + 1):
            ours[code] += sign * theirs[code]
