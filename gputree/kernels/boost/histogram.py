"""Cumulative histograms of nodes, and their siblings' by subtraction.

A block counts one piece of a node for the eight features of one word of codes. In shared memory a
bin is its count, the low words of its gradient and its hessian, and their high words.
"""

import numpy as np

from gputree.engine.boost.losses import LOW_HALF
from gputree.engine.boost.records import GRADIENT, HESSIAN, MISSING, N_CODES, SIZE
from gputree.engine.pieces import cut_into_pieces
from gputree.engine.records import NONE, Array
from gputree.kernels import histogram
from gputree.kernels.block import block_number, block_scan, run_of, thread_and_count
from gputree.kernels.histogram import add_shared
from gputree.kernels.runtime import WARP, Buffer, cuda, cupy, kernel, upload, wide_kernel

_WIDTH = 8
_BIN_WORDS = 5
_HIGH_OFFSET = 2
_SHARED_WORDS = _WIDTH * N_CODES * _BIN_WORDS
_WANTED_BLOCKS = 512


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
    n_words, n_features = words.shape[1], features.shape[0]
    part_rows = int(nodes["size"].sum()) * n_words // _WANTED_BLOCKS
    pieces, batch = cut_into_pieces(nodes, max(part_rows, histogram.MIN_PART_ROWS)), upload(nodes)
    counted = cupy.zeros((len(nodes), *histograms.shape[1:]), np.int64)
    arguments = words, slopes, rows, batch, upload(pieces), counted
    _count.launch(len(pieces) * n_words, histogram.COUNT_THREADS, *arguments)
    targets = upload(sibling_slots), counted, histograms
    _accumulate.launch(len(nodes) * n_features, WARP, features, batch, *targets)


@wide_kernel
def _count(
    words: Array, slopes: Array, rows: Array, nodes: Array, pieces: Array, counted: Array
) -> None:
    cells = cuda.shared.array(_SHARED_WORDS, np.uint32)
    thread, n_threads = thread_and_count()
    piece_number, column = divmod(block_number(), words.shape[1])
    piece = pieces[piece_number]
    own_rows = rows[nodes[piece.node].depth & 1]
    bins = counted[piece.node, column * _WIDTH : (column + 1) * _WIDTH]
    for index in range(thread, _SHARED_WORDS, n_threads):
        cells[index] = 0
    cuda.syncthreads()
    for position in range(piece.start + thread, piece.stop, n_threads):
        row = own_rows[position]
        word, gradient, hessian = words[row, column], slopes[row] >> 32, slopes[row] & LOW_HALF
        for feature in range(len(bins)):
            cell = np.uint32((feature * N_CODES + (word >> 8 * feature & MISSING)) * _BIN_WORDS)
            cuda.atomic.add(cells, cell, np.uint32(1))
            add_shared(cells, np.uint32(cell + GRADIENT), _HIGH_OFFSET, gradient)
            add_shared(cells, np.uint32(cell + HESSIAN), _HIGH_OFFSET, hessian)
    cuda.syncthreads()
    for index in range(thread, len(bins) * N_CODES, n_threads):
        (feature, code), cell = divmod(index, N_CODES), np.uint32(index * _BIN_WORDS)
        for channel in range(3 if cells[cell] else 0):
            summed = np.int64(cells[cell + channel])
            if channel != SIZE:
                summed += np.int64(cells[cell + channel + _HIGH_OFFSET]) << 32
            cuda.atomic.add(bins, (feature, channel, code), summed)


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
        own, total = counted[node, feature, channel], 0
        for code in range(start, stop):
            total += own[code if code < n_codes else MISSING]
        running = block_scan(total)[0]
        for code in range(start, stop):
            running += own[code if code < n_codes else MISSING]
            histograms[nodes[node].slot, feature, channel, code] = running
            if sibling != NONE:
                histograms[sibling, feature, channel, code] -= running
