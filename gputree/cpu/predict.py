"""Rows down a finished tree."""

from typing import Any

import numpy as np

from gputree.cpu.intrinsics import prefetch, prefetch_cell
from gputree.cpu.workers import Workers, spans_of, thread_count
from gputree.engine.arithmetic import at
from gputree.engine.records import Array
from gputree.engine.routing import child_for, is_split
from gputree.jit import compiled, dispatched
from gputree.table import Columns, SparseRows, Table, as_table

TASK_ROWS = 1 << 15
_BLOCK_ROWS = 128
_MOST_LINES_AHEAD = 8


def look_up(routing: tuple, X: Any, maps: tuple[np.ndarray, ...], n_jobs: int | None) -> np.ndarray:
    """Each row's leaf number, used as an index into each of `maps` in turn."""
    table, n_rows = as_table(X), X.shape[0]

    def find(span: slice) -> np.ndarray:
        found = np.empty(span.stop - span.start, np.intp)
        _descend(table, span.start, *routing, np.empty(_BLOCK_ROWS, np.intp), found)
        for mapping in maps:
            found = mapping.take(found, axis=0)
        return found

    if n_rows <= TASK_ROWS:
        return find(slice(0, n_rows))
    like = find(slice(0, 0))
    result = np.empty((n_rows, *like.shape[1:]), like.dtype)
    with Workers(thread_count(n_jobs)) as workers:
        workers.run(lambda span: np.copyto(result[span], find(span)), spans_of(n_rows, TASK_ROWS))
    return result


@dispatched({Columns: lambda _: (0, 0), SparseRows: lambda _: (0, 0)})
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
