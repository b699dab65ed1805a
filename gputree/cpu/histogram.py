"""Cumulative histograms of nodes, and their siblings' by subtraction."""

from typing import NamedTuple

import numpy as np

from gputree.cpu.intrinsics import LOOKAHEAD, add_pair, prefetch
from gputree.cpu.state import State
from gputree.engine.arithmetic import at
from gputree.engine.cuts import fill_in_weight, implies_weight
from gputree.engine.draws import drawn_feature
from gputree.engine.fixed_point import amounts_of, has_outputs, target_in, term_of
from gputree.engine.pieces import cut_into_pieces
from gputree.engine.records import NONE, Array, Entries, Record, Rules
from gputree.jit import compiled, extension, inlined
from gputree.workers import spans_by, spans_of

TILE_BYTES = 256 << 10  # features are counted in tiles whose histograms stay in cache
MIN_TASK_ROWS = 8192
_TASKS_PER_THREAD = 2
_SPARE_BYTES = 64 << 20
_LINE_WORDS = 8
_BLOCK_ROWS = 128
_COLUMNS_AT_ONCE = 6  # so that an add to a frequent value's bin does not wait for the last


class Drawn(NamedTuple):
    """A tile's drawn features, and a block of entries."""

    features: Array
    block: Array  # [entry]: the start of its row of codes, and its two amounts


def spare_slots(n_threads: int, histogram_size: int) -> int:
    """Threads that share a node by rows need a slot each. They share a large one by features."""
    is_large = histogram_size >= min(2 * n_threads * TILE_BYTES, _SPARE_BYTES // n_threads)
    return 0 if is_large else n_threads - 1


def build_histograms(state: State, nodes: np.ndarray, parent_slots: np.ndarray) -> None:
    histograms, workers = state.histograms, state.workers
    n_features, width = histograms.shape[1], _tile_shape(state)[0]
    n_spares = spare_slots(workers.n_threads, histograms[0].nbytes)
    pieces = cut_into_pieces(
        nodes, max(MIN_TASK_ROWS, -(-int(nodes["size"].sum()) // (n_spares + 1)))
    )
    owners = nodes[pieces["node"]]
    later = np.flatnonzero(pieces["start"] != owners["start"])
    slots, parents = owners["slot"].copy(), parent_slots[pieces["node"]]
    slots[later] = len(histograms) - pieces["part"][later]
    now = parents.copy()
    now[later] = NONE  # two threads must not subtract from one slot

    def build(span: slice, features: slice) -> None:
        drawn, tile, bin_words = make_tile(state)
        for first in range(features.start, features.stop, width):
            count_pieces(
                state.rules,
                state.codes,
                state.entries,
                nodes,
                pieces[span],
                slots[span],
                now[span],
                first,
                bin_words,
                drawn,
                tile[: features.stop - first],
                histograms,
            )

    if n_spares:
        workers.run(lambda span: build(span, slice(0, n_features)), spans_by(pieces["part"]))
    else:
        share = -(-n_features // (workers.n_threads * _TASKS_PER_THREAD))
        workers.run(
            lambda features: build(slice(None), features), spans_of(n_features, max(width, share))
        )
    for piece in later:
        histograms[owners["slot"][piece]] += histograms[slots[piece]]
        if parents[piece] != NONE:
            histograms[parents[piece]] -= histograms[slots[piece]]


def _tile_shape(state: State) -> tuple[int, int, int]:
    """Features, bins and words."""
    _, n_features, n_codes, n_channels = state.histograms.shape
    bin_words = _bin_words(state.rules, n_channels)
    return min(n_features, max(1, TILE_BYTES // (8 * n_codes * bin_words))), n_codes, bin_words


def make_tile(state: State) -> tuple[Drawn, np.ndarray, int]:
    """One thread's memory for `count_pieces`, and the words in a bin."""
    width, n_codes, bin_words = _tile_shape(state)
    # The padding keeps one bin of every feature from falling into the same cache set.
    tile = np.zeros((width, n_codes * bin_words + _LINE_WORDS), np.int64)
    return Drawn(np.empty(width, np.int64), np.empty((_BLOCK_ROWS, 3), np.int64)), tile, bin_words


def _bin_words(rules: Rules, n_channels: int) -> int:
    """Two counts share a word: a bootstrap's or the second class's weight << 32 | the entries."""
    if rules.are_counts and n_channels == 3:
        return 2
    return 1 if 0 < rules.n_classes <= 2 and not rules.weighted else n_channels


@compiled
def count_pieces(
    rules: Rules,
    codes: Array,
    entries: Entries,
    nodes: Array,
    pieces: Array,
    slots: Array,
    parent_slots: Array,
    first: int,
    bin_words: int,
    drawn: Drawn,
    tile: Array,
    histograms: Array,
) -> None:
    """`tile[column, bin * bin_words + word]` holds zeros before and after."""
    for index, piece in enumerate(pieces):
        node = nodes[piece.node]
        if rules.n_drawn:
            for column in range(len(tile)):
                draw = min(node.first_draw + first + column, rules.n_features - 1)
                drawn.features[column] = drawn_feature(rules, node.seed, draw)
            _count_drawn(rules, codes[node.tree], entries, node, piece, bin_words, drawn, tile)
        else:
            _count(rules, codes[node.tree], entries, node, piece, first, bin_words, tile)
        for feature in range(len(tile)):
            bins = histograms[slots[index], first + feature]
            _accumulate(rules, tile[feature], bin_words, bins)
            if parent_slots[index] != NONE:
                parent = histograms[parent_slots[index], first + feature].reshape(bins.size)
                cells = bins.reshape(bins.size)
                for cell in range(len(cells)):
                    parent[cell] -= cells[cell]


@inlined
def _count(
    rules: Rules,
    codes: Array,
    entries: Entries,
    node: Record,
    piece: Record,
    first: int,
    bin_words: int,
    tile: Array,
) -> None:
    n_features, stride = tile.shape
    cells, rows, last = tile.reshape(tile.size), entries.rows, piece.stop - 1
    for position in range(piece.start, piece.stop):
        later = rows[at(min(position + LOOKAHEAD, last))] * codes.shape[1] + first
        prefetch(codes, later)
        prefetch(codes, later + n_features - 1)
        row = codes[at(rows[at(position)])]
        weight, target = amounts_of(rules, node, entries, at(position))
        if has_outputs(rules):
            _count_outputs(rules, node, rows[at(position)], weight, row[first:], bin_words, tile)
            continue
        for feature in range(n_features):
            _add(
                rules, cells, feature * stride, row[at(first + feature)], bin_words, weight, target
            )


@inlined
def _add(
    rules: Rules, cells: Array, first: int, code: int, bin_words: int, weight: int, target: int
) -> None:
    if bin_words == 1:
        cells[at(first + code)] += target << 32 | 1
    elif bin_words == 2:
        add_pair(cells, first + code * 2, weight << 32 | 1 if rules.weighted else weight, target)
    else:
        cell = first + code * bin_words
        if rules.weighted:
            cells[at(cell)] += 1
        if rules.n_classes > 2:
            cells[at(cell + rules.weighted + 1 + target)] += weight
        else:
            add_pair(cells, cell + 1, weight, target)


@inlined
def _count_drawn(
    rules: Rules,
    codes: Array,
    entries: Entries,
    node: Record,
    piece: Record,
    bin_words: int,
    drawn: Drawn,
    tile: Array,
) -> None:
    """A block of entries at a time, since each has too few codes to hide its other work."""
    all_codes, block, rows, last = (
        codes.reshape(codes.size),
        drawn.block,
        entries.rows,
        piece.stop - 1,
    )
    cells, stride = tile.reshape(tile.size), tile.shape[1]
    n_lines = len(tile) if codes.strides[0] > 8 * _LINE_WORDS else 1
    for start in range(piece.start, piece.stop, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, piece.stop - start)
        for index in range(count):
            later = rows[at(min(start + index + _BLOCK_ROWS, last))]
            for column in range(n_lines):
                prefetch(codes, later * codes.shape[1] + drawn.features[column])
            block[index, 0] = rows[at(start + index)] * codes.shape[1]
            block[index, 1], block[index, 2] = amounts_of(rules, node, entries, at(start + index))
        for first in range(0, len(tile), _COLUMNS_AT_ONCE):
            features, width = drawn.features[first:], len(tile) - first
            for index in range(count):
                row, weight, target = block[index, 0], block[index, 1], block[index, 2]
                for turn in range(_COLUMNS_AT_ONCE):
                    if turn < width:
                        code = all_codes[at(row + features[turn])]
                        _add(rules, cells, (first + turn) * stride, code, bin_words, weight, target)


@extension
def _count_outputs(
    rules: Rules, node: Record, row: int, weight: int, codes: Array, bin_words: int, tile: Array
) -> None:
    for feature in range(len(tile)):
        tile[feature, at(codes[feature] * bin_words)] += rules.weighted
        tile[feature, at(codes[feature] * bin_words + rules.weighted)] += weight
    for output in range(rules.n_outputs):
        target = target_in(rules, node, row, weight, output, 0)
        channel, amount = term_of(rules, weight, output, target)
        for feature in range(len(tile)):
            tile[feature, at(codes[feature] * bin_words + rules.weighted + channel)] += amount


@inlined
def _accumulate(rules: Rules, counted: Array, bin_words: int, bins: Array) -> None:
    """Write one feature's running sums, and clear its counts."""
    n_codes, n_channels = bins.shape
    if bin_words == 1:
        running = 0
        for code in range(n_codes):
            running += counted[code]
            bins[code, 0], bins[code, 1] = running & 0xFFFFFFFF, running >> 32
    elif bin_words < n_channels:
        counts = running = 0
        for code in range(n_codes):
            counts, running = counts + counted[2 * code], running + counted[2 * code + 1]
            bins[code, 0], bins[code, 1], bins[code, 2] = counts & 0xFFFFFFFF, counts >> 32, running
    elif not implies_weight(rules):
        for channel in range(n_channels):
            running = 0
            for code in range(n_codes):
                running += counted[at(code * n_channels + channel)]
                bins[code, channel] = running
    else:
        for channel in range(n_channels):
            bins[0, channel] = counted[channel]
        fill_in_weight(rules, bins[0])
        for code in range(1, n_codes):
            for channel in range(n_channels):
                bins[code, channel] = (
                    bins[code - 1, channel] + counted[at(code * n_channels + channel)]
                )
            fill_in_weight(rules, bins[code])
    for cell in range(len(counted)):
        counted[cell] = 0
