"""Rows down finished trees."""

from typing import Any

import numpy as np

from gputree.cpu.intrinsics import prefetch, prefetch_cell
from gputree.cpu.workers import Workers, spans_of, thread_count
from gputree.engine.arithmetic import at
from gputree.engine.records import Array
from gputree.engine.routing import Ensemble, add_leaf, child_for, is_split, routing_of
from gputree.jit import compiled, dispatched, inlined
from gputree.table import Columns, Table, as_table, is_sparse

TASK_ROWS = 1 << 15
_TASK_VALUES = 1 << 19
_TASK_WALKS = 1 << 22
_BLOCK_ROWS = 128
_MOST_LINES_AHEAD = 8
_ONE_ROOT, _NO_SUMS = np.zeros(2, np.int64), np.zeros((0, 0))


def look_up(
    routing: tuple[Array, Array, Any], X: Any, maps: tuple[np.ndarray, ...], n_jobs: int | None
) -> np.ndarray:
    """Each row's leaf number in one tree, used as an index into each of `maps` in turn."""
    n_rows, task_rows = X.shape[0], _task_rows(X, 1)
    table = None if is_sparse(X) else as_table(X)

    def find(span: slice) -> np.ndarray:
        found = np.empty(span.stop - span.start, np.intp)
        if table is None:
            alone = Ensemble(*routing, _ONE_ROOT, _NO_SUMS)
            _walk_sparse(X, span, alone, found, _NO_SUMS)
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


def add_up(ensemble: Ensemble, X: Any, sums: np.ndarray, n_jobs: int | None) -> None:
    """Add what each row's leaves hold to `sums[row]`, in the order of the trees."""
    n_rows, n_trees = len(sums), len(ensemble.roots) - 1
    table = None if is_sparse(X) else as_table(X)

    def add(span: slice) -> None:
        found = np.empty(_BLOCK_ROWS + span.stop - span.start, np.intp)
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


def _task_rows(X: Any, n_trees: int) -> int:
    """Many rows repay bringing a tree into the cache, and short tasks let Ctrl-C be heard."""
    most = max(1, min(TASK_ROWS, _TASK_WALKS // n_trees))
    return max(1, min(most, X.shape[0] * _TASK_VALUES // (X.nnz + 1))) if is_sparse(X) else most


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


@compiled
def _add_up(table: Table, first_row: int, ensemble: Ensemble, room: Array, sums: Array) -> None:
    active, leaves = room[:_BLOCK_ROWS], room[_BLOCK_ROWS:]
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
