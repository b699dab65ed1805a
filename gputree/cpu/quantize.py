"""Values to bin codes: for the whole table at first, and again for one node's feature."""

import math

import numpy as np

from gputree.cpu.intrinsics import LOOKAHEAD, prefetch, prefetch_value
from gputree.cpu.state import State
from gputree.cpu.workers import spans_by, spans_of
from gputree.engine import bins
from gputree.engine.arithmetic import at, choose
from gputree.engine.records import Array
from gputree.jit import compiled, inlined
from gputree.table import Table, take_columns, value_at

TASK_CELLS = 1 << 20
_GUIDE_CELLS = 2048
_BLOCK_ROWS = 128


def quantize(state: State, n_bins: int) -> np.ndarray:
    n_rows, n_features = state.X.shape
    sample_rows = state.entries.rows[bins.sample_positions(len(state.entries.rows), n_bins)]
    # Infinite padding lets a search run past the last edge.
    edges = np.full((n_features, 2 * n_bins), np.inf)
    guides = np.empty((n_features, _GUIDE_CELLS), np.uint16)
    grids, state.borders = np.empty((n_features, 3)), np.empty((n_features, n_bins + 1))

    def find_edges(span: slice) -> None:
        sample = take_columns(state.X, sample_rows, span)
        sample.sort()
        own = state.n_categories[span], edges[span], guides[span], grids[span]
        _find_edges(sample.astype(np.float64), n_bins, *own, state.borders[span])

    def encode(span: slice) -> None:
        values, found = np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS, np.int64)
        _encode(state.table, span.start, n_bins, edges, guides, grids, values, found, codes[span])

    codes: Array = np.empty((n_rows, bins.padded_width(n_features)), bins.code_dtype(n_bins))
    workers = state.workers
    workers.run(find_edges, bins.sample_groups(len(sample_rows), n_features, workers.n_threads))
    workers.run(encode, spans_of(n_rows, max(_BLOCK_ROWS, TASK_CELLS // n_features)))
    return codes


@compiled
def _find_edges(
    samples: Array,
    n_bins: int,
    n_categories: Array,
    edges: Array,
    guides: Array,
    grids: Array,
    borders: Array,
) -> None:
    for feature in range(len(samples)):
        sample = samples[feature, : bins.count_known(samples[feature])]
        too_small, capacity = 0, bins.ample_capacity(len(sample), n_bins)
        while capacity - too_small > 1:
            middle = (too_small + capacity) >> 1
            if bins.capacity_fits(sample, middle, n_bins):
                capacity = middle
            else:
                too_small = middle
        bins.write_edges(sample, capacity, edges[feature, : n_bins - 1])
        if n_categories[feature]:
            bins.write_category_edges(edges[feature, : n_bins - 1])
        bins.write_borders(sample, edges[feature, : n_bins - 1], borders[feature])
        _write_guide(edges[feature, : n_bins - 1], guides[feature], grids[feature])


@inlined
def _grid_cell(value: float, origin: float, density: float) -> Array:
    cell = (value - origin) * density
    cell = cell if cell > 0.0 else 0.0
    return at(int(cell if cell < _GUIDE_CELLS - 1.0 else _GUIDE_CELLS - 1.0))


@inlined
def _write_guide(edges: Array, guide: Array, grid: Array) -> None:
    """An even grid over the edges, whose cells say where a value's search starts.

    `grid` is its origin, its cells per unit, and the most edges that one cell holds.
    """
    origin, top = math.inf, -math.inf
    for edge in edges:
        if math.isfinite(edge):
            origin, top = min(origin, edge), max(top, edge)
    density = (_GUIDE_CELLS - 2) / (top - origin)
    if not 0.0 < density < math.inf:
        origin, density = 0.0, 1.0
    passed = most = 0
    for cell in range(_GUIDE_CELLS):
        guide[cell] = first = passed
        while passed < len(edges) and edges[passed] < math.inf:
            if _grid_cell(edges[passed], origin, density) > at(cell):
                break
            passed += 1
        most = max(most, passed - first)
    grid[0], grid[1], grid[2] = origin, density, most


@compiled
def _encode(
    table: Table,
    first_row: int,
    n_bins: int,
    edges: Array,
    guides: Array,
    grids: Array,
    values: Array,
    found: Array,
    codes: Array,
) -> None:
    """`bins.code_of`, one search step at a time for a block of rows, so that none waits."""
    for block in range(0, len(codes), _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, len(codes) - block)
        for feature in range(len(edges)):
            own_edges, guide = edges[feature], guides[feature]
            origin, density = grids[feature, 0], grids[feature, 1]
            for row in range(count):
                values[row] = value_at(table, first_row + block + row, feature)
            for row in range(count):
                found[row] = _grid_cell(values[row], origin, density)
            for row in range(count):
                found[row] = guide[at(found[row])]
            step = 1
            while 2 * step <= grids[feature, 2]:
                step *= 2
            while step > 1:
                for row in range(count):
                    found[row] += choose(
                        own_edges[at(found[row] + step - 1)] < values[row], step, 0
                    )
                step >>= 1
            for row in range(count):
                code = found[row] + (own_edges[at(found[row])] < values[row])
                codes[at(block + row), feature] = choose(math.isnan(values[row]), n_bins, code)


def zoom(state: State, nodes: np.ndarray, features: np.ndarray, pieces: np.ndarray) -> None:
    table, rows = state.table, state.entries.rows
    edges = np.empty((len(nodes), state.histograms.shape[2] - 2))
    _sample_pivots(table, rows, nodes, features, edges)
    edges.sort()
    _pivots_to_edges(edges)
    state.workers.run(
        lambda span: _recode(table, rows, pieces[span], features, edges, state.codes),
        spans_by(pieces["part"]),
    )


@compiled
def _sample_pivots(table: Table, rows: Array, nodes: Array, features: Array, pivots: Array) -> None:
    count = pivots.shape[1]
    for job, node in enumerate(nodes):
        for index in range(count):
            pivots[job, index] = bins.zoom_pivot(table, rows, node, features[job], index, count)


@compiled
def _pivots_to_edges(pivots: Array) -> None:
    for job in range(len(pivots)):
        for index in range(pivots.shape[1]):
            pivots[job, index] = bins.zoom_edge(pivots[job], index)


@compiled
def _recode(
    table: Table, rows: Array, pieces: Array, features: Array, edges: Array, codes: Array
) -> None:
    for piece in pieces:
        feature, own_edges = features[piece.node], edges[piece.node]
        for position in range(piece.start, piece.stop):
            row, later = rows[at(position)], rows[at(min(position + LOOKAHEAD, piece.stop - 1))]
            prefetch_value(table, later, feature)
            prefetch(codes, later * codes.shape[1] + feature)
            codes[at(row), at(feature)] = bins.code_of(own_edges, value_at(table, row, feature))
