"""Rows down finished trees."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from gputree.cpu.intrinsics import (
    narrow_steps,
    prefetch,
    prefetch_cell,
    prefetch_row,
    prefetch_value,
)
from gputree.engine.arithmetic import at, choose, wide
from gputree.engine.classic.blending import Forks, blend
from gputree.engine.records import Array
from gputree.engine.routing import Ensemble, add_leaf, child_for, is_split, routing_of
from gputree.engine.table import Columns, Matrix, Table, as_table
from gputree.jit import compiled, dispatched, inlined
from gputree.workers import Workers, spans_of, thread_count

TASK_ROWS = 1 << 15
_TASK_VALUES = 1 << 19
_TASK_WALKS = 1 << 23
_BLOCK_ROWS = 128
_NARROW_FEATURES = 64
_BLENDED_ROWS = 1 << 14
_ROWS_AHEAD = 4
_LEVELS_AT_ONCE = 4  # between passes that drop the rows which have reached a leaf
_LINES_PER_LEVEL = 32
_ONE_ROOT, _NO_SUMS = np.zeros(2, np.int64), np.zeros((0, 0))


def look_up(
    routing: tuple[Array, Array, Any], X: Any, maps: tuple[np.ndarray, ...], n_jobs: int | None
) -> np.ndarray:
    """Each row's leaf number in one tree, used as an index into each of `maps` in turn."""
    n_rows, task_rows = X.shape[0], _task_rows(X, 1)
    table = None if issparse(X) else as_table(X)

    def find(span: slice) -> np.ndarray:
        found = np.empty(span.stop - span.start, np.intp)
        if table is None:
            alone = Ensemble(*routing, _ONE_ROOT, _NO_SUMS)
            _walk_sparse(X, span, alone, found, _NO_SUMS)
        else:
            _descend(table, span.start, *routing, np.empty(2 * _BLOCK_ROWS, np.intp), found)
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


def add_up(ensemble: Ensemble, X: Any, sums: np.ndarray, n_jobs: int | None) -> None:
    """Add what each row's leaves hold to `sums[row]`, in the order of the trees."""
    n_rows, n_trees = len(sums), len(ensemble.roots) - 1
    table = None if issparse(X) else as_table(X)

    def add(span: slice) -> None:
        found = np.empty(2 * _BLOCK_ROWS + span.stop - span.start, np.intp)
        if table is None:
            _walk_sparse(X, span, ensemble, found, sums[span])
        else:
            _add_up(table, span.start, ensemble, found, sums[span])

    if n_rows * n_trees <= TASK_ROWS:
        return add(slice(0, n_rows))
    with Workers(thread_count(n_jobs)) as workers:
        share = -(-n_rows // workers.n_threads)
        n_tasks = workers.n_threads * -(-share // _task_rows(X, n_trees))
        return workers.run(add, spans_of(n_rows, -(-n_rows // n_tasks)))


def blend_rows(forks: Forks, X: Any, width: int, n_jobs: int | None) -> tuple[Array, Array]:
    table, n_rows = as_table(X), X.shape[0]
    reached, shares = np.empty(n_rows, np.intp), np.zeros((n_rows, width))

    def blend_span(span: slice) -> None:
        _blend(forks, table, span.start, reached[span], shares[span])

    if n_rows <= _BLENDED_ROWS:
        blend_span(slice(0, n_rows))
        return reached, shares
    with Workers(thread_count(n_jobs)) as workers:
        workers.run(blend_span, spans_of(n_rows, _BLENDED_ROWS))
    return reached, shares


@compiled
def _blend(forks: Forks, table: Table, first_row: int, reached: Array, shares: Array) -> None:
    for row in range(len(reached)):
        prefetch_row(table, first_row + row + _ROWS_AHEAD)
        reached[row] = blend(forks, table, first_row + row, shares[row])


def _task_rows(X: Any, n_trees: int) -> int:
    """Many rows repay bringing a tree into the cache, and short tasks let Ctrl-C be heard."""
    most = max(1, min(TASK_ROWS * min(n_trees, 4), _TASK_WALKS // n_trees))
    if issparse(X):
        return max(1, min(most, X.shape[0] * _TASK_VALUES // (X.nnz + 1)))
    # Wide rows cost more to bring in than a tree, so they stay in the cache for all the trees.
    is_wide = n_trees > 1 and X.shape[1] > _NARROW_FEATURES
    return min(most, max(2 * _BLOCK_ROWS, _TASK_VALUES // X.shape[1])) if is_wide else most


@inlined
def _descend_blocks(
    table: Table, first_row: int, routing: tuple, room: Array, leaves: Array
) -> None:
    """A block of rows goes down a level at a time, so that their cache misses overlap."""
    (routes, missing_left, subsets), (row_step, line) = routing, narrow_steps(table)
    rows, nodes = room[:_BLOCK_ROWS], room[_BLOCK_ROWS:]
    for block in range(0, len(leaves), _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, len(leaves) - block)
        ahead = (first_row + block + count) * row_step
        last = ahead + count * row_step
        for index in range(count):
            rows[index], nodes[index] = first_row + block + index, 0
        while count:
            for _ in range(_LEVELS_AT_ONCE):
                # In a narrow row-major table, each level also asks for a part of the next block.
                for cell in range(ahead, min(ahead + _LINES_PER_LEVEL * line, last), line):
                    prefetch_cell(table, cell)
                ahead += _LINES_PER_LEVEL * line
                for index in range(count if _is_row_major(table) and not row_step else 0):
                    prefetch_value(table, rows[index], routes[at(nodes[index])].feature)
                for index in range(count):
                    node = nodes[index]
                    child = child_for(table, rows[index], routes, missing_left, subsets, node)
                    nodes[index] = choose(is_split(routes, node), child, node)
                    prefetch(routes, nodes[index])
            kept = 0
            for index in range(count):
                row, node = rows[index], nodes[index]
                leaves[at(row - first_row)], rows[at(kept)], nodes[at(kept)] = node, row, node
                kept += is_split(routes, node)
            count = kept


@dispatched({Columns: lambda _: False})
def _is_row_major(table: Table) -> bool:
    return table.column_step == 1


@dispatched({Columns: lambda table, _: table})
def _with_constants(table: Table, is_double: int) -> Table:
    """The same row-major table, with constants for what the innermost loop would test."""
    return Matrix(table.singles, table.doubles, is_double, table.row_step, 1)


@compiled
def _descend(
    table: Table,
    first_row: int,
    routes: Array,
    missing_left: Array,
    subsets: Any,
    room: Array,
    leaves: Array,
) -> None:
    routing = routes, missing_left, subsets
    if not _is_row_major(table):
        _descend_blocks(table, first_row, routing, room, leaves)
    elif table.is_double:
        _descend_blocks(_with_constants(table, wide(1)), first_row, routing, room, leaves)
    else:
        _descend_blocks(_with_constants(table, wide(0)), first_row, routing, room, leaves)


@compiled
def _add_up(table: Table, first_row: int, ensemble: Ensemble, room: Array, sums: Array) -> None:
    active, leaves = room[: 2 * _BLOCK_ROWS], room[2 * _BLOCK_ROWS :]
    for tree in range(len(ensemble.roots) - 1):
        routes, missing_left, subsets = routing_of(ensemble, tree)
        _descend(table, first_row, routes, missing_left, subsets, active, leaves)
        for row in range(len(leaves)):
            add_leaf(ensemble, routes[at(leaves[row])], sums, row)


def _walk_sparse(X: Any, span: slice, ensemble: Ensemble, leaves: Array, sums: Array) -> None:
    starts = X.indptr[span.start : span.stop + 1].astype(np.int64)
    cells = np.zeros(X.shape[1])
    if not _descend_sparse(starts, X.indices, X.data, cells, ensemble, leaves, sums):
        raise ValueError("X is a damaged sparse matrix: its indices lie outside its shape.")


@compiled
def _descend_sparse(
    starts: Array,
    features: Array,
    values: Array,
    cells: Array,
    ensemble: Ensemble,
    leaves: Array,
    sums: Array,
) -> bool:
    """Each row is spread out in turn. Searching it at each step of a deep tree costs more."""
    for row in range(len(starts) - 1):
        start, stop = starts[row], starts[row + 1]
        if not 0 <= start <= stop <= min(len(features), len(values)):
            return False
        for place in range(start, stop):
            if not 0 <= features[at(place)] < len(cells):
                return False
            cells[at(features[at(place)])] += values[at(place)]
        for tree in range(len(ensemble.roots) - 1):
            routes, missing_left, _ = routing_of(ensemble, tree)
            leaves[row] = leaf = _leaf_by_branches(routes, missing_left, cells)
            if len(sums):
                add_leaf(ensemble, routes[at(leaf)], sums, row)
        for place in range(start, stop):
            cells[at(features[at(place)])] = 0.0
    return True


@inlined
def _leaf_by_branches(routes: Array, missing_left: Array, cells: Array) -> int:
    """Sparse rows' paths are long and lopsided, so a branch is quicker here than `child_for`."""
    node = 0
    while is_split(routes, node):
        route = routes[at(node)]
        value = cells[at(route.feature)]
        if value <= route.threshold or (value != value and missing_left[at(node)]):
            node += 1
        else:
            node = route.right
    return node
