"""Cumulative histograms of nodes, and their siblings' by subtraction."""

import numpy as np

from gputree.cpu.intrinsics import LOOKAHEAD, add_pair, prefetch
from gputree.cpu.state import State
from gputree.cpu.workers import spans_by, spans_of
from gputree.engine.arithmetic import at
from gputree.engine.cuts import fill_in_weight
from gputree.engine.fixed_point import amounts_of
from gputree.engine.pieces import cut_into_pieces
from gputree.engine.records import NONE, Array, Entries, Record, Rules
from gputree.jit import compiled, inlined

TILE_BYTES = 256 << 10  # features are counted in tiles whose histograms stay in cache
MIN_TASK_ROWS = 8192


def spare_slots(n_threads: int, histogram_size: int) -> int:
    """Threads that share a node by rows need a slot each. They share a large one by features."""
    return n_threads - 1 if histogram_size < 2 * n_threads * TILE_BYTES else 0


def build_histograms(state: State, nodes: np.ndarray, parent_slots: np.ndarray) -> None:
    histograms, workers, n_features = state.histograms, state.workers, state.rules.n_features
    tile = max(1, TILE_BYTES // histograms[0, 0].nbytes)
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
        for first in range(features.start, features.stop, tile):
            stop = min(first + tile, features.stop)
            _build(
                state.rules,
                state.codes,
                state.entries,
                nodes,
                pieces[span],
                slots[span],
                now[span],
                first,
                stop,
                histograms,
            )

    if n_spares:
        workers.run(lambda span: build(span, slice(0, n_features)), spans_by(pieces["part"]))
    else:
        workers.run(lambda features: build(slice(None), features), spans_of(n_features, tile))
    for piece in later:
        histograms[owners["slot"][piece]] += histograms[slots[piece]]
        if parents[piece] != NONE:
            histograms[parents[piece]] -= histograms[slots[piece]]


@compiled
def _build(
    rules: Rules,
    codes: Array,
    entries: Entries,
    nodes: Array,
    pieces: Array,
    slots: Array,
    parent_slots: Array,
    first: int,
    stop: int,
    histograms: Array,
) -> None:
    _, _, n_codes, n_channels = histograms.shape
    for index, piece in enumerate(pieces):
        tile = histograms[slots[index], first:stop]
        cells = tile.reshape(tile.size)
        for cell in range(len(cells)):
            cells[cell] = 0
        _count(rules, codes, entries, nodes[piece.node], piece, first, tile)
        for feature in range(len(tile)):
            if rules.n_classes > 2:
                for code in range(n_codes):
                    fill_in_weight(rules, tile[feature, code])
            for channel in range(n_channels):
                running = 0
                for code in range(n_codes):
                    running += tile[feature, code, channel]
                    tile[feature, code, channel] = running
        if parent_slots[index] != NONE:
            parent = histograms[parent_slots[index], first:stop].reshape(tile.size)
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
    tile: Array,
) -> None:
    n_features, n_codes, n_channels = tile.shape
    cells, stride, rows, last = (
        tile.reshape(tile.size),
        n_codes * n_channels,
        entries.rows,
        piece.stop - 1,
    )
    for position in range(piece.start, piece.stop):
        later = rows[at(min(position + LOOKAHEAD, last))] * codes.shape[1] + first
        prefetch(codes, later)
        prefetch(codes, later + n_features - 1)
        row = codes[at(rows[at(position)])]
        weight, target = amounts_of(rules, node, entries, at(position))
        if rules.n_classes > 2:
            channel = rules.weighted + 1 + target
            for feature in range(n_features):
                cells[at(feature * stride + row[at(first + feature)] * n_channels + channel)] += (
                    weight
                )
        elif not rules.weighted:
            for feature in range(n_features):
                add_pair(cells, feature * stride + row[at(first + feature)] * 2, weight, target)
        else:
            for feature in range(n_features):
                add_pair(cells, feature * stride + row[at(first + feature)] * 3 + 1, weight, target)
        if rules.weighted:
            for feature in range(n_features):
                cells[at(feature * stride + row[at(first + feature)] * n_channels)] += 1
