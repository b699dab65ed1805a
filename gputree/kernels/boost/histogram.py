"""Cumulative histograms of nodes, and their siblings' by subtraction.

A block counts one part of a node for a tile of up to 32 features, in shared memory, where only
32-bit atomics are native. A bin there is three words:

    the gradients' low word, the hessians' low word, and
    hessians' carries << 22 | gradients' carries << 11 | rows

Each thread takes one word of a row's codes, and starts at a different byte from the threads of the
rows beside it. So the lanes of a warp are at different features, and never meet in a bank.
"""

import numpy as np

from gputree.engine.arithmetic import at, wide
from gputree.engine.boost.losses import LOW_HALF, SLOPE_STEPS
from gputree.engine.boost.records import GRADIENT, HESSIAN, MISSING, N_CODES, SIZE
from gputree.engine.records import NONE, Array
from gputree.kernels import histogram
from gputree.kernels.block import block_number, block_scan, run_of, thread_and_count
from gputree.kernels.boost.parts import Parts, cut_into_parts, locate
from gputree.kernels.launch import WARP, device_function, kernel, wide_kernel
from gputree.kernels.memory import Buffer, upload, zeros
from gputree.kernels.runtime import cuda, shared_bytes

WANTED_BLOCKS = 512
WIDEST_TILE = 4  # in words
_BIN_WORDS = 3
_WORD_BYTES = 8 * N_CODES * _BIN_WORDS * 4  # of shared memory, for a word of codes
_BIAS = int(2 * SLOPE_STEPS)  # no gradient is negative then, and a carry is 0 or 1
_FIELD_BITS = 11
_FIELD = (1 << _FIELD_BITS) - 1
# After each stretch, bins of _FULL rows or more are emptied, so that no field overflows.
_FULL = 512
_STRETCH = _FIELD + 1 - _FULL


def build_histograms(
    words: Buffer,
    features: Buffer,
    slopes: Array,
    rows: Array,
    nodes: np.ndarray,
    sibling_slots: np.ndarray,
    histograms: Buffer,
) -> None:
    """A sibling's slot holds the parent's histogram before, and the sibling's after."""
    n_words, tile_words = words.shape[1], WIDEST_TILE
    while tile_words >= 2 * n_words or tile_words * _WORD_BYTES > shared_bytes():
        tile_words //= 2
    n_tiles = -(-n_words // tile_words)
    part_rows = int(nodes["size"].sum()) * n_tiles // WANTED_BLOCKS
    parts, n_parts = cut_into_parts(nodes, max(part_rows + 1, histogram.MIN_PART_ROWS))
    counted = zeros((len(nodes), 3, N_CODES, 8 * n_words), np.int64)
    arguments = words, slopes, rows, parts, tile_words, counted
    _count.launch(
        n_parts * n_tiles, histogram.COUNT_THREADS, *arguments, shared=tile_words * _WORD_BYTES
    )
    targets = upload(sibling_slots), counted, histograms
    _accumulate.launch(len(nodes) * len(features), WARP, features, parts.nodes, *targets)


@device_function
def _carry(cells: Array, cell: np.uint64, amount: int) -> int:
    return wide(cuda.atomic.add(cells, cell, np.uint32(amount))) + amount >> 32


@device_function
def _add_word(cells: Array, width: int, first: int, turn: int, word: int, slopes: int) -> None:
    """Add a row to eight features from `first` on, beginning with that number `turn`."""
    gradient, hessian = (slopes >> 32) + _BIAS & LOW_HALF, slopes & LOW_HALF
    turned = wide(at(word) >> at(8 * turn) | at(word) << at(-8 * turn & 63))
    for byte in range(8):
        code, column = turned >> 8 * byte & MISSING, first + (turn + byte & 7)
        cell = at(np.uint32(code * (width * _BIN_WORDS) + column * _BIN_WORDS))
        carries = _carry(cells, cell, gradient) << _FIELD_BITS
        carries += _carry(cells, cell + at(1), hessian) << 2 * _FIELD_BITS
        cuda.atomic.add(cells, cell + at(2), np.uint32(carries + 1))


@device_function
def _empty_bins(cells: Array, width: int, least: int, counted: Array, first: int) -> None:
    """Move those of `least` rows or more to `counted[channel, code, first + column]`."""
    thread, n_threads = thread_and_count()
    column, code, step = thread % width, thread // width, n_threads // width
    while code < N_CODES:
        cell = np.uint32((code * width + column) * _BIN_WORDS)
        packed = wide(cells[at(cell + 2)])
        if packed & _FIELD >= least:
            size, feature = packed & _FIELD, first + column
            gradient = ((packed >> _FIELD_BITS & _FIELD) << 32) + cells[cell] - size * _BIAS
            hessian = (packed >> 2 * _FIELD_BITS << 32) + cells[cell + 1]
            cuda.atomic.add(counted, (SIZE, code, feature), size)
            cuda.atomic.add(counted, (GRADIENT, code, feature), gradient)
            cuda.atomic.add(counted, (HESSIAN, code, feature), hessian)
            cells[cell] = cells[cell + 1] = cells[cell + 2] = 0
        code += step


@wide_kernel
def _count(
    words: Array, slopes: Array, rows: Array, parts: Parts, tile_words: int, counted: Array
) -> None:
    cells, width = cuda.shared.array(0, np.uint32), 8 * tile_words
    thread, n_threads = thread_and_count()
    number, tile = divmod(block_number(), (words.shape[1] + tile_words - 1) // tile_words)
    index, start, stop = locate(parts, number)
    own_rows, step = rows[parts.nodes[index].depth & 1], n_threads // tile_words
    place, own_word = divmod(thread, tile_words)
    column = min(tile * tile_words + own_word, words.shape[1] - 1)
    position = start + place if column == tile * tile_words + own_word else stop
    for cell in range(thread, len(cells), n_threads):
        cells[at(cell)] = 0

    # Rows are fetched two turns ahead, and their codes one, to hide the wait for memory.
    row = own_rows[at(min(position, stop - 1))]
    word, own_slopes = words[at(row), at(column)], slopes[at(row)]
    row = own_rows[at(min(position + step, stop - 1))]
    for first in range(start, stop, _STRETCH):
        cuda.syncthreads()
        end = min(first + _STRETCH, stop)
        while position < end:
            following = words[at(row), at(column)], slopes[at(row)]
            position += step
            row = own_rows[at(min(position + step, stop - 1))]
            _add_word(cells, width, 8 * own_word, place & 7, word, own_slopes)
            word, own_slopes = following
        cuda.syncthreads()
        _empty_bins(cells, width, _FULL if end < stop else 1, counted[index], tile * width)


@kernel
def _accumulate(
    features: Array, nodes: Array, sibling_slots: Array, counted: Array, histograms: Array
) -> None:
    """A block per node and feature, and a run of codes per thread."""
    thread, n_threads = thread_and_count()
    node, feature = divmod(block_number(), len(features))
    n_codes, sibling = features[feature].n_codes, sibling_slots[node]
    start, stop = run_of(n_codes + 1, thread, n_threads)
    for channel in range(3):
        own, total = counted[node, channel, :, feature], 0
        for code in range(start, stop):
            total += own[code if code < n_codes else MISSING]
        running = block_scan(total)[0]
        for code in range(start, stop):
            running += own[code if code < n_codes else MISSING]
            histograms[nodes[node].slot, feature, channel, code] = running
            if sibling != NONE:
                histograms[sibling, feature, channel, code] -= running
