"""Values to bin codes: for the whole table at first, and again for one node's feature."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gputree.cpu.intrinsics import LOOKAHEAD, prefetch, prefetch_value
from gputree.cpu.state import State
from gputree.cpu.taking import take_columns
from gputree.engine import bins
from gputree.engine.arithmetic import at, choose
from gputree.engine.records import Array
from gputree.engine.table import Frame, SparseRows, Stack, Table, as_table, value_at
from gputree.jit import compiled, inlined
from gputree.workers import Workers, spans_by, spans_of

TASK_CELLS = 1 << 20
_GUIDE_CELLS = 2048
_BLOCK_ROWS = 128
_COLUMNS_AT_ONCE = 32  # whose guides and edges stay in cache
_FEWEST_TASK_ROWS = 2048  # that repay loading them
_SAMPLE_CELLS = 1 << 19


def quantize(state: State, n_bins: int) -> np.ndarray:
    edges, state.borders = find_edges(
        state.X, state.entries.rows, state.n_categories, n_bins, False, state.workers
    )
    return encode(state, edges)


def encode(state: State, edges: np.ndarray) -> np.ndarray:
    shape = state.X.shape[0], bins.padded_width(len(edges))
    codes = state.reused("first codes", shape, bins.code_dtype(edges.shape[1] + 1))
    Encoder(edges).fill(state.X, codes, state.workers)
    return codes


def find_edges(
    X: Any, rows: np.ndarray, n_categories: np.ndarray, n_bins: int, centred: bool, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """`edges[feature]` and `borders[feature]`, from a sample of `rows`."""
    n_features, sample_rows = X.shape[1], rows[bins.sample_positions(len(rows), n_bins)]
    edges, borders = np.empty((n_features, n_bins - 1)), np.empty((n_features, n_bins + 1))

    by_column = X[sample_rows].tocsc() if issparse(X) else None

    def find(span: slice) -> None:
        if by_column is None:
            sample = take_columns(X, sample_rows, span)
        else:
            sample = np.ascontiguousarray(by_column[:, span].toarray().T)
        sample.sort()
        own = n_categories[span], edges[span], borders[span]
        _find_edges(sample.astype(np.float64), centred, *own)

    groups = len(sample_rows), n_features, workers.n_threads
    workers.run(find, bins.sample_groups(*groups, _SAMPLE_CELLS))
    return edges, borders


class Encoder:
    """Turns values into codes by `edges[column]`, which belong to `features[column]` or to all."""

    def __init__(self, edges: np.ndarray, features: np.ndarray | None = None) -> None:
        (count, n_edges), self._edges = edges.shape, edges
        # Infinite padding lets a search run past the last edge.
        padded = np.concatenate([edges, np.full((count, n_edges + 2), np.inf)], axis=1)
        guides, grids = np.empty((count, _GUIDE_CELLS), np.uint16), np.empty((count, 3))
        _write_guides(padded, guides, grids)
        self._search = np.arange(count) if features is None else features, padded, guides, grids

    @cached_property
    def _zero_codes(self) -> np.ndarray:
        return np.count_nonzero(self._edges < 0, axis=1).astype(np.uint16)

    def encode(self, table: Table, rows: slice, codes: np.ndarray, steps: tuple[int, int]) -> None:
        """Write into flat `codes`, with these `steps` between rows and between columns."""
        values, found = np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS, np.int64)
        for group in spans_of(len(self._search[0]), _COLUMNS_AT_ONCE):
            features, edges, guides, grids = (part[group] for part in self._search)
            own = features, edges, guides, grids, values, found, codes[group.start * steps[1] :]
            _encode(table, rows.start, rows.stop, *own, *steps)

    def fill(self, X: Any, codes: np.ndarray, workers: Workers) -> None:
        """Encode a whole table as `codes[row, column]`."""
        if isinstance(X, Stack):
            for part, own in zip(X.parts, np.split(codes, X.borders[1:-1]), strict=True):
                self.fill(part, own, workers)
            return
        table, (n_rows, width) = as_table(X), codes.shape

        def fill_span(span: slice) -> None:
            if issparse(X):
                codes[span, : X.shape[1]] = self._zero_codes
                _encode_values(table, span.start, self._edges, codes[span])
            else:
                self.encode(table, span, codes[span].reshape(-1), (width, 1))
            if isinstance(X, Frame):
                X.release()

        workers.run(fill_span, spans_of(n_rows, max(_FEWEST_TASK_ROWS, TASK_CELLS // width)))


@compiled
def _find_edges(
    samples: Array, centred: bool, n_categories: Array, edges: Array, borders: Array
) -> None:
    n_bins = edges.shape[1] + 1
    for feature in range(len(samples)):
        sample = samples[feature, : bins.count_known(samples[feature])]
        too_small, capacity = 0, bins.ample_capacity(len(sample), n_bins)
        while capacity - too_small > 1:
            middle = (too_small + capacity) >> 1
            if bins.capacity_fits(sample, middle, n_bins):
                capacity = middle
            else:
                too_small = middle
        bins.write_edges(sample, capacity, edges[feature])
        bins.finish_edges(sample, centred, n_categories[feature], edges[feature], borders[feature])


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
def _write_guides(edges: Array, guides: Array, grids: Array) -> None:
    for column in range(len(edges)):
        _write_guide(edges[column], guides[column], grids[column])


@compiled
def _encode(
    table: Table,
    start: int,
    stop: int,
    features: Array,
    edges: Array,
    guides: Array,
    grids: Array,
    values: Array,
    found: Array,
    codes: Array,
    row_step: int,
    column_step: int,
) -> None:
    """`bins.code_of`, one search step at a time for a block of rows, so that none waits."""
    missing_code = edges.shape[1] // 2
    for block in range(start, stop, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, stop - block)
        for column, feature in enumerate(features):
            for row in range(block + count + column, min(block + 2 * count, stop), len(features)):
                prefetch_value(table, row, features[0])
                prefetch_value(table, row, features[len(features) >> 1])
                prefetch_value(table, row, features[len(features) - 1])
            own_edges, guide = edges[column], guides[column]
            origin, density = grids[column, 0], grids[column, 1]
            for row in range(count):
                values[row] = value_at(table, block + row, feature)
            for row in range(count):
                found[row] = _grid_cell(values[row], origin, density)
            for row in range(count):
                found[row] = guide[at(found[row])]
            step = 1
            while 2 * step <= grids[column, 2]:
                step *= 2
            while step > 1:
                for row in range(count):
                    found[row] += choose(
                        own_edges[at(found[row] + step - 1)] < values[row], step, 0
                    )
                step >>= 1
            own_codes = codes[(block - start) * row_step + column * column_step :]
            for row in range(count):
                code = found[row] + (own_edges[at(found[row])] < values[row])
                own_codes[at(row * row_step)] = choose(math.isnan(values[row]), missing_code, code)


@compiled
def _encode_values(table: SparseRows, first_row: int, edges: Array, codes: Array) -> None:
    for row in range(len(codes)):
        for place in range(table.starts[first_row + row], table.starts[first_row + row + 1]):
            feature = at(table.features[at(place)])
            codes[row, feature] = bins.code_of(edges[feature], table.values[at(place)])


def zoom(state: State, nodes: np.ndarray, features: np.ndarray, pieces: np.ndarray) -> None:
    pivots = np.empty((len(nodes), state.histograms.shape[2] - 2))
    sample_pivots(state.table, state.entries.rows, nodes, features, pivots)
    recode(state, nodes, features, pieces, as_edges(pivots))


def as_edges(pivots: np.ndarray) -> np.ndarray:
    """Changes them in place."""
    pivots.sort()
    pivots_to_edges(pivots)
    return pivots


def recode(
    state: State, nodes: np.ndarray, features: np.ndarray, pieces: np.ndarray, edges: np.ndarray
) -> None:
    table, rows = state.table, state.entries.rows
    state.workers.run(
        lambda span: recode_pieces(table, rows, nodes, pieces[span], features, edges, state.codes),
        spans_by(pieces["part"]),
    )


@compiled
def sample_pivots(table: Table, rows: Array, nodes: Array, features: Array, pivots: Array) -> None:
    count = pivots.shape[1]
    for job, node in enumerate(nodes):
        for index in range(count):
            pivots[job, index] = bins.zoom_pivot(table, rows, node, features[job], index, count)


@compiled
def pivots_to_edges(pivots: Array) -> None:
    for job in range(len(pivots)):
        for index in range(pivots.shape[1]):
            pivots[job, index] = bins.zoom_edge(pivots[job], index)


@compiled
def recode_pieces(
    table: Table,
    rows: Array,
    nodes: Array,
    pieces: Array,
    features: Array,
    edges: Array,
    all_codes: Array,
) -> None:
    for piece in pieces:
        feature, own_edges = features[piece.node], edges[piece.node]
        codes = all_codes[nodes[piece.node].tree]
        for position in range(piece.start, piece.stop):
            row, later = rows[at(position)], rows[at(min(position + LOOKAHEAD, piece.stop - 1))]
            prefetch_value(table, later, feature)
            prefetch(codes, later * codes.shape[1] + feature)
            codes[at(row), at(feature)] = bins.code_of(own_edges, value_at(table, row, feature))
