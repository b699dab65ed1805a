"""Rows down a finished tree."""

from typing import Any

import numpy as np

from gputree.cpu.intrinsics import prefetch, prefetch_cell
from gputree.cpu.workers import Workers, spans_of, thread_count
from gputree.engine.arithmetic import at
from gputree.engine.records import Array
from gputree.engine.routing import child_for, is_split
from gputree.jit import compiled, dispatched
from gputree.table import Columns, Matrix, Table, as_table

TASK_ROWS = 1 << 15
_TASK_VALUES = 1 << 19
_BLOCK_ROWS = 128
_MOST_LINES_AHEAD = 8


def look_up(
    routing: tuple[Array, Array, Any], X: Any, maps: tuple[np.ndarray, ...], n_jobs: int | None
) -> np.ndarray:
    """Each row's leaf number, used as an index into each of `maps` in turn."""
    n_rows, task_rows = X.shape[0], TASK_ROWS
    if is_sparse := hasattr(X, "indptr"):
        task_rows = max(1, min(TASK_ROWS, n_rows * _TASK_VALUES // (X.nnz + 1)))
    else:
        table = as_table(X)

    def find(span: slice) -> np.ndarray:
        found = np.empty(span.stop - span.start, np.intp)
        if is_sparse:
            _find_sparse(X, span, routing, found)
        else:
            _descend(table, span.start, *routing, np.empty(_BLOCK_ROWS, np.intp), found)
        for mapping in maps:
            found = mapping.take(found, axis=0)
        return found

    if n_rows <= task_rows:
        return find(slice(0, n_rows))
    like = find(slice(0, 0))
    result = np.empty((n_rows, *like.shape[1:]), like.dtype)
    with Workers(thread_count(n_jobs)) as workers:
        workers.run(lambda span: np.copyto(result[span], find(span)), spans_of(n_rows, task_rows))
    return result


@dispatched({Columns: lambda _: (0, 0)})
def _narrow_steps(table: Table) -> tuple[int, int]:
    """The cells in a row and in a cache line. No row has any unless it is narrow and contiguous."""
    line = 8 if table.is_double else 16
    is_narrow = table.column_step == 1 and table.row_step <= _MOST_LINES_AHEAD * line
    return table.row_step * is_narrow, line


@compiled
def _descend(
    table: Table,
    first_row: int,
    routes: Array,
    missing_left: Array,
    subsets: Any,
    active: Array,
    nodes: Array,
) -> None:
    """A block of rows goes down a level at a time, so that their cache misses overlap."""
    # In a narrow row-major table, each step also asks for one cache line of the next block.
    row_step, line = _narrow_steps(table)
    for block in range(0, len(nodes), _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, len(nodes) - block)
        ahead = (first_row + block + count) * row_step
        last = ahead + count * row_step
        for index in range(count):
            active[index], nodes[at(block + index)] = block + index, 0
        count *= is_split(routes, 0)
        while count:
            for index in range(count):
                if ahead < last:
                    prefetch_cell(table, ahead)
                    ahead += line
                row = active[index]
                node = nodes[at(row)]
                nodes[at(row)] = child = child_for(
                    table, first_row + row, routes, missing_left, subsets, node
                )
                prefetch(routes, child)
            kept = 0
            for index in range(count):
                active[at(kept)] = row = active[index]
                kept += is_split(routes, nodes[at(row)])
            count = kept


def _find_sparse(
    X: Any, span: slice, routing: tuple[Array, Array, Any], leaves: np.ndarray
) -> None:
    row = Matrix(np.zeros(1, np.float32), np.zeros(X.shape[1]), 1, 0, 1)
    starts = X.indptr[span.start : span.stop + 1].astype(np.int64)
    if not _descend_sparse(starts, X.indices, X.data, row, *routing[:2], leaves):
        raise ValueError("X is a damaged sparse matrix: its indices lie outside its shape.")


@compiled
def _descend_sparse(
    starts: Array,
    features: Array,
    values: Array,
    row: Matrix,
    routes: Array,
    missing_left: Array,
    leaves: Array,
) -> bool:
    """Each row is spread out in turn. Searching it at each step of a deep tree costs more."""
    cells = row.doubles
    for index in range(len(leaves)):
        start, stop = starts[index], starts[index + 1]
        if not 0 <= start <= stop <= min(len(features), len(values)):
            return False
        for place in range(start, stop):
            if not 0 <= features[at(place)] < len(cells):
                return False
            cells[at(features[at(place)])] += values[at(place)]
        node = 0
        while is_split(routes, node):
            # Their paths are long and lopsided, so a branch is quicker here than `child_for`.
            route = routes[at(node)]
            value = cells[at(route.feature)]
            if value <= route.threshold or (value != value and missing_left[at(node)]):
                node += 1
            else:
                node = route.right
        leaves[index] = node
        for place in range(start, stop):
            cells[at(features[at(place)])] = 0.0
    return True
