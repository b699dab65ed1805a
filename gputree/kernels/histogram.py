"""Cumulative histograms of nodes, and their siblings' by subtraction.

A block counts one piece of a node for one tile of features in shared memory, where only 32-bit
atomics are native, and then adds the tile to the node's histogram. A bin there is

    1 word            two classes, unweighted: the second class's entries << 16 | all entries
    a word a channel  other classes, unweighted or in a bootstrap
    and high words    otherwise, for every channel after the count
"""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.cuts import fill_in_weight, implies_weight
from gputree.engine.draws import drawn_feature
from gputree.engine.fixed_point import amounts_of, has_outputs, is_scaled, target_in, term_of
from gputree.engine.pieces import cut_into_pieces
from gputree.engine.records import NONE, Array, Entries, Rules
from gputree.kernels.block import block_number, block_scan, run_of, thread_and_count
from gputree.kernels.launch import MOST_THREADS, WARP, device_function, kernel, wide_kernel
from gputree.kernels.memory import Buffer, upload
from gputree.kernels.runtime import cuda
from gputree.kernels.state import State

SHARED_WORDS = 12 << 10  # 48 KB, which every GPU has
COUNT_THREADS = MOST_THREADS
MIN_PART_ROWS = 2048
_MAX_PART_ROWS = 1 << 15  # so that a count fits half a word
_WANTED_PARTS = 512
_LOW_WORD = 0xFFFFFFFF


class Tiling(NamedTuple):
    n_tiles: int
    width: int  # in features
    bin_words: int  # 0 when one feature outgrows shared memory
    code_bits: int


def _tiling(state: State) -> Tiling:
    rules, (_, n_features, n_codes, n_channels) = state.rules, state.histograms.shape
    bin_words = 2 * n_channels - 1
    if rules.n_classes and not is_scaled(rules):
        bin_words = n_channels if n_channels > 2 else 1
    widest = SHARED_WORDS // (n_codes * bin_words)
    if not widest:
        widest, bin_words = 8, 0
    n_tiles = -(-n_features // widest)
    return Tiling(n_tiles, -(-n_features // n_tiles), bin_words, 8 * state.codes.dtype.itemsize)


def build_histograms(state: State, nodes: np.ndarray, parent_slots: np.ndarray) -> None:
    rules, histograms, tiling = state.rules, state.histograms, _tiling(state)
    part_rows = int(nodes["size"].sum()) * tiling.n_tiles // _WANTED_PARTS
    pieces = cut_into_pieces(nodes, min(max(part_rows, MIN_PART_ROWS), _MAX_PART_ROWS))
    batch, n_blocks = state.send(nodes), len(nodes) * histograms.shape[1]
    drawn = Buffer((len(nodes), histograms.shape[1]), np.int32)
    _prepare.per_block(n_blocks, rules._replace(extras=()), batch, histograms, drawn)
    arguments = rules, state.words, state.entries, batch, state.send(pieces), drawn, tiling
    _count.launch(len(pieces) * tiling.n_tiles, COUNT_THREADS, *arguments, histograms)
    _accumulate.launch(n_blocks, WARP, rules, batch, upload(parent_slots), histograms)


@kernel
def _prepare(rules: Rules, nodes: Array, histograms: Array, drawn: Array) -> None:
    """Clear each column of a node's histogram, and note which feature is drawn for it."""
    thread, n_threads = thread_and_count()
    index, column = divmod(block_number(), histograms.shape[1])
    node = nodes[index]
    if thread == 0:
        draw = min(node.first_draw + column, rules.n_features - 1)
        drawn[index, column] = drawn_feature(rules, node.seed, draw)
    bins = histograms[node.slot, column]
    for code in range(thread, len(bins), n_threads):
        for channel in range(bins.shape[1]):
            bins[code, channel] = 0


@device_function
def add_shared(cells: Array, cell: np.uint32, high_offset: int, amount: int) -> None:
    """Add to a low word and, unless `high_offset` is 0, carry into its high word."""
    low = amount & _LOW_WORD
    before = np.int64(cuda.atomic.add(cells, cell, np.uint32(low)))
    high = (amount >> 32) + (before + low >> 32)
    if high_offset and high:
        cuda.atomic.add(cells, np.uint32(cell + high_offset), np.uint32(high))


@wide_kernel
def _count(
    rules: Rules,
    words: Array,
    entries: Entries,
    nodes: Array,
    pieces: Array,
    drawn: Array,
    tiling: Tiling,
    histograms: Array,
) -> None:
    cells = cuda.shared.array(SHARED_WORDS, np.uint32)
    thread, n_threads = thread_and_count()
    piece_number, tile = divmod(block_number(), tiling.n_tiles)
    piece = pieces[piece_number]
    node = nodes[piece.node]
    first = tile * tiling.width
    histogram = histograms[node.slot, first : first + tiling.width]
    width, n_codes, n_channels = histogram.shape
    # A small piece touches too few bins to repay clearing and copying a tile.
    bin_words = tiling.bin_words if piece.stop - piece.start >= n_codes else 0
    high_offset = max(0, bin_words - n_channels)
    code_bits, code_mask = tiling.code_bits, (1 << tiling.code_bits) - 1
    n_outputs = rules.n_outputs if has_outputs(rules) else 1

    for index in range(thread, width * n_codes * bin_words, n_threads):
        cells[index] = 0
    cuda.syncthreads()

    for position in range(piece.start + thread, piece.stop, n_threads):
        row = entries.rows[position]
        weight, single = amounts_of(rules, node, entries, position)
        for output in range(n_outputs):
            target = target_in(rules, node, row, weight, output, single)
            channel, amount = term_of(rules, weight, output, target)
            channel += rules.weighted
            # Unweighted, the weight is the count.
            adds_count = output == 0 and (rules.weighted != 0 or not implies_weight(rules))
            adds_weight = output == 0 and rules.weighted != 0 and not implies_weight(rules)
            word = bit = 0
            for feature in range(width):
                if bit & 63 == 0 or feature == 0 or rules.n_drawn:
                    column = first + feature
                    bit = (drawn[piece.node, column] if rules.n_drawn else column) * code_bits
                    word = words[node.tree, row, at(bit >> 6)] >> (bit & 63)
                code = word & code_mask
                word, bit = word >> code_bits, bit + code_bits
                # A 32-bit index lets the compiler do this loop's arithmetic in 32 bits.
                cell = np.uint32((feature * n_codes + code) * bin_words)
                if bin_words == 1:
                    cuda.atomic.add(cells, cell, np.uint32(amount << 16 | 1))
                elif bin_words:
                    add_shared(cells, np.uint32(cell + channel), high_offset, amount)
                    if adds_count:
                        cuda.atomic.add(cells, cell, np.uint32(1))
                    if adds_weight:
                        add_shared(cells, np.uint32(cell + 1), high_offset, weight)
                else:
                    cuda.atomic.add(histogram, (feature, code, channel), amount)
                    if adds_count:
                        cuda.atomic.add(histogram, (feature, code, 0), 1)
                    if adds_weight:
                        cuda.atomic.add(histogram, (feature, code, 1), weight)
    cuda.syncthreads()

    for feature in range(width if bin_words else 0):
        for code in range(thread, n_codes, n_threads):
            cell = np.uint32((feature * n_codes + code) * bin_words)
            for channel in range(n_channels):
                if bin_words == 1:
                    summed = np.int64(cells[cell]) >> 16 * channel & 0xFFFF
                else:
                    summed = np.int64(cells[cell + channel])
                    if high_offset and channel:
                        summed += np.int64(cells[cell + channel + high_offset]) << 32
                if summed:
                    cuda.atomic.add(histogram, (feature, code, channel), summed)


@kernel
def _accumulate(rules: Rules, nodes: Array, parent_slots: Array, histograms: Array) -> None:
    """A block per node and feature, and a run of bins per thread."""
    thread, n_threads = thread_and_count()
    node, feature = divmod(block_number(), histograms.shape[1])
    bins, parent = histograms[nodes[node].slot, feature], parent_slots[node]
    start, stop = run_of(len(bins), thread, n_threads)
    if implies_weight(rules):
        for code in range(start, stop):
            fill_in_weight(rules, bins[code])
    for channel in range(bins.shape[1]):
        own = 0
        for code in range(start, stop):
            own += bins[code, channel]
        running = block_scan(own)[0]
        for code in range(start, stop):
            running += bins[code, channel]
            bins[code, channel] = running
            if parent != NONE:
                histograms[parent, feature, code, channel] -= running
