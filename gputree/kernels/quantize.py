"""Values to bin codes: for the whole table at first, and again for one node's feature."""

import math

import numpy as np

from gputree.engine import bins
from gputree.engine.arithmetic import at
from gputree.engine.records import Array
from gputree.engine.table import Table, value_at
from gputree.kernels.block import block_max, block_number, grid_thread, thread_and_count
from gputree.kernels.launch import kernel
from gputree.kernels.memory import Buffer, upload
from gputree.kernels.runtime import cuda, cupy
from gputree.kernels.state import State

_TILE = 16  # features
_NEAR_CELLS = 256 * _TILE
_BLOCK_ROWS = 2048


def words_of(codes: Buffer) -> Buffer:
    """The same memory, eight bytes at a time."""
    *leading, width = codes.shape
    return Buffer((*leading, width * codes.dtype.itemsize // 8), np.int64, codes.bytes)


def quantize(state: State, n_bins: int) -> Buffer:
    edges, state.borders = find_edges(
        state.table, state.entries.rows, state.n_categories, n_bins, False
    )
    return codes_by(state, edges)


def codes_by(state: State, edges: Buffer) -> Buffer:
    n_features, n_edges = edges.shape
    codes = Buffer((state.n_rows, bins.padded_width(n_features)), bins.code_dtype(n_edges + 1))
    encode(state.table, edges, codes)
    return codes


def find_edges(
    table: Table, rows: Array, n_categories: np.ndarray, n_bins: int, centred: bool
) -> tuple[Buffer, Buffer]:
    """`edges[feature]` and `borders[feature]`, from a sample of `rows`."""
    n_features, counts = len(n_categories), upload(n_categories)
    positions = upload(bins.sample_positions(len(rows), n_bins))
    edges, borders = (Buffer((n_features, n_bins + more), np.float64) for more in (-1, 1))
    for group in bins.sample_groups(positions.shape[0], n_features, at_least=1):
        samples = cupy.empty((len(range(n_features)[group]), positions.shape[0]), np.float64)
        _sample.for_each(samples.size, table, rows, positions, group.start, samples)
        samples.sort(axis=1)
        _find_edges.per_block(
            len(samples), samples, group.start, int(centred), counts, edges, borders
        )
    return edges, borders


def encode(table: Table, edges: Buffer, codes: Buffer) -> None:
    n_rows, width = codes.shape
    n_blocks = -(-n_rows // _BLOCK_ROWS) * -(-width // _TILE)
    _encode.per_block(n_blocks, table, edges, codes)


@kernel
def _sample(
    count: int, table: Table, rows: Array, positions: Array, first: int, samples: Array
) -> None:
    job = grid_thread()
    if job < count:
        index, feature = divmod(job, len(samples))
        value = value_at(table, rows[positions[index]], first + feature)
        # A radix sort would put a NaN with its sign bit set first.
        samples[feature, index] = math.nan if math.isnan(value) else value


@kernel
def _find_edges(
    samples: Array, first: int, centred: int, n_categories: Array, edges: Array, borders: Array
) -> None:
    """A block per feature. Its threads try different capacities."""
    thread, n_threads = thread_and_count()
    sample = samples[block_number(), : bins.count_known(samples[block_number()])]
    own_edges = edges[first + block_number()]
    n_bins = len(own_edges) + 1
    least = bins.ample_capacity(len(sample), n_bins)
    for capacity in range(1 + thread, least, n_threads):
        if bins.capacity_fits(sample, capacity, n_bins):
            least = capacity
            break
    least = int(-block_max(-float(least)))
    if thread == 0:
        bins.write_edges(sample, least, own_edges)
        feature = first + block_number()
        bins.finish_edges(sample, centred != 0, n_categories[feature], own_edges, borders[feature])


@kernel
def _encode(table: Table, edges: Array, codes: Array) -> None:
    """A thread keeps to one feature, whose edges have a bank of shared memory to themselves."""
    near = cuda.shared.array(_NEAR_CELLS, np.float64)  # [edge, feature]
    thread, n_threads = thread_and_count()
    stretch, tile = divmod(block_number(), (codes.shape[1] + _TILE - 1) // _TILE)
    (place, column), step, n_edges = divmod(thread, _TILE), n_threads // _TILE, edges.shape[1]
    feature, are_near = tile * _TILE + column, n_edges * _TILE <= _NEAR_CELLS
    for edge in range(place, n_edges if are_near and feature < len(edges) else 0, step):
        near[edge * _TILE + column] = edges[feature, edge]
    cuda.syncthreads()
    first = stretch * _BLOCK_ROWS
    stop = min(first + _BLOCK_ROWS, len(codes)) if feature < codes.shape[1] else 0
    own_edges = near[column : n_edges * _TILE : _TILE]
    for row in range(first + place, stop, step):
        code = 0
        if feature < len(edges):
            value = value_at(table, row, feature)
            code = (
                bins.code_of(own_edges, value) if are_near else bins.code_of(edges[feature], value)
            )
        codes[at(row), at(feature)] = code


def zoom(state: State, nodes: np.ndarray, features: np.ndarray, pieces: np.ndarray) -> None:
    table, rows, their_features = state.table, state.entries.rows, upload(features)
    pivots = cupy.empty((len(nodes), state.histograms.shape[2] - 2), np.float64)
    _sample_pivots.for_each(pivots.size, table, rows, state.send(nodes), their_features, pivots)
    pivots.sort(axis=1)
    edges = Buffer(pivots.shape, np.float64)
    _pivots_to_edges.for_each(pivots.size, pivots, edges)
    _launch_recode(state, nodes, their_features, pieces, edges)


def recode(
    state: State, nodes: np.ndarray, features: np.ndarray, pieces: np.ndarray, edges: np.ndarray
) -> None:
    _launch_recode(state, nodes, upload(features), pieces, upload(edges))


def _launch_recode(
    state: State, nodes: np.ndarray, features: Buffer, pieces: np.ndarray, edges: Buffer
) -> None:
    batch = state.send(nodes), state.send(pieces), features, edges
    _recode.per_block(len(pieces), state.table, state.entries.rows, *batch, state.codes)


@kernel
def _sample_pivots(
    count: int, table: Table, rows: Array, nodes: Array, features: Array, pivots: Array
) -> None:
    if grid_thread() < count:
        n_pivots = pivots.shape[1]
        job, index = divmod(grid_thread(), n_pivots)
        pivots[job, index] = bins.zoom_pivot(
            table, rows, nodes[job], features[job], index, n_pivots
        )


@kernel
def _pivots_to_edges(count: int, pivots: Array, edges: Array) -> None:
    if grid_thread() < count:
        job, index = divmod(grid_thread(), pivots.shape[1])
        edges[job, index] = bins.zoom_edge(pivots[job], index)


@kernel
def _recode(
    table: Table,
    rows: Array,
    nodes: Array,
    pieces: Array,
    features: Array,
    edges: Array,
    codes: Array,
) -> None:
    thread, n_threads = thread_and_count()
    piece = pieces[block_number()]
    feature, own_edges = features[piece.node], edges[piece.node]
    tree = nodes[piece.node].tree
    for position in range(piece.start + thread, piece.stop, n_threads):
        row = rows[position]
        codes[tree, row, feature] = bins.code_of(own_edges, value_at(table, row, feature))
