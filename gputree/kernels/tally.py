"""Each node's sums by category, for features with more categories than a histogram has bins."""

import numpy as np

from gputree.engine.fixed_point import amounts_of, count_sums, target_in, term_of
from gputree.engine.pieces import cut_into_pieces, starts_of
from gputree.engine.records import CATEGORY, COUNT, SUMS, Array, Entries, Rules
from gputree.engine.subsets import Tallies, square_scale, square_term, tally_code
from gputree.engine.table import Table, value_at
from gputree.kernels.block import block_number, block_scan, thread_and_count
from gputree.kernels.launch import kernel
from gputree.kernels.memory import Buffer, upload
from gputree.kernels.runtime import cuda, cupy
from gputree.kernels.state import State

BATCH_BYTES = 1 << 30


def read_histograms(state: State, nodes: np.ndarray, features: np.ndarray) -> np.ndarray:
    chosen = Buffer((len(nodes), len(features), *state.histograms.shape[2:]), np.int64)
    arguments = state.histograms, state.send(nodes), upload(features), chosen
    _copy_histograms.per_block(len(nodes) * len(features), *arguments)
    return chosen.get()


@kernel
def _copy_histograms(histograms: Array, nodes: Array, features: Array, chosen: Array) -> None:
    thread, n_threads = thread_and_count()
    node, turn = divmod(block_number(), len(features))
    bins = histograms[nodes[node].slot, features[turn]]
    for code in range(thread, len(bins), n_threads):
        for channel in range(bins.shape[1]):
            chosen[node, turn, code, channel] = bins[code, channel]


def tally(state: State, nodes: np.ndarray, features: np.ndarray) -> Tallies:
    """Every category has a row on the device. Those that hold entries come back."""
    n_codes = state.n_categories[features] + 1
    offsets, per_node = starts_of(n_codes), int(n_codes.sum())
    width = SUMS + count_sums(state.rules)
    batch_size = max(1, BATCH_BYTES // (8 * width * per_node))
    places, rows, squares = [], [], cupy.zeros(len(nodes), np.int64)
    for first in range(0, len(nodes), batch_size):
        batch = nodes[first : first + batch_size]
        pieces = cut_into_pieces(batch, state.part_rows(int(batch["size"].sum())))
        dense = cupy.zeros((len(batch) * per_node, width), np.int64)
        _tally.per_block(
            len(pieces) * len(features),
            state.rules,
            state.table,
            state.entries,
            state.send(batch),
            state.send(pieces),
            upload(np.stack([features, offsets])),
            per_node,
            dense,
            squares[first:],
        )
        present = cupy.flatnonzero(dense[:, COUNT])
        places.append(present.get() + first * per_node)
        rows.append(dense[present].get())
    found, tallied = np.concatenate(places), np.concatenate(rows)
    firsts = np.arange(len(nodes))[:, None] * per_node + offsets
    spans = np.searchsorted(found, np.stack([firsts, firsts + n_codes], axis=2))
    tallied[:, CATEGORY] = found - np.repeat(firsts, np.diff(spans).ravel())
    return Tallies(tallied, spans, squares.get())


@kernel
def _tally(
    rules: Rules,
    table: Table,
    entries: Entries,
    nodes: Array,
    pieces: Array,
    features: Array,
    per_node: int,
    dense: Array,
    squares_of: Array,
) -> None:
    """`features[0]` are their numbers, and `features[1]` their first rows among a node's."""
    thread, n_threads = thread_and_count()
    piece_number, turn = divmod(block_number(), features.shape[1])
    piece = pieces[piece_number]
    node, first = nodes[piece.node], piece.node * per_node + features[1, turn]
    squares, scale = 0, square_scale(rules)
    for position in range(piece.start + thread, piece.stop, n_threads):
        row = entries.rows[position]
        place = first + tally_code(value_at(table, row, features[0, turn]))
        weight, single = amounts_of(rules, node, entries, position)
        cuda.atomic.add(dense, (place, COUNT), 1)
        cuda.atomic.add(dense, (place, SUMS), weight)
        for output in range(rules.n_outputs):
            target = target_in(rules, node, row, weight, output, single)
            channel, amount = term_of(rules, weight, output, target)
            cuda.atomic.add(dense, (place, SUMS + channel), amount)
            squares += square_term(rules, weight, target, scale)
    squares = block_scan(squares)[1]
    if thread == 0 and turn == 0:
        cuda.atomic.add(squares_of, piece.node, squares)
