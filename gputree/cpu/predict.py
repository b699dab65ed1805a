"""Rows down a finished tree."""

import numpy as np

from gputree.cpu.intrinsics import prefetch, prefetch_cell
from gputree.cpu.workers import Workers, spans_of, thread_count
from gputree.engine.arithmetic import at
from gputree.engine.records import Array
from gputree.engine.routing import child_for, is_split
from gputree.jit import compiled
from gputree.table import Table, as_table
from gputree.tree import Tree

TASK_ROWS = 1 << 15
_BLOCK_ROWS = 128
_MOST_LINES_AHEAD = 8


def look_up(
    tree: Tree, X: np.ndarray, maps: tuple[np.ndarray, ...], n_jobs: int | None
) -> np.ndarray:
    """Each row's leaf number, used as an index into each of `maps` in turn."""
    table, nodes = as_table(X), tree.nodes

    def find(span: slice) -> np.ndarray:
        found = np.empty(span.stop - span.start, np.intp)
        active = np.empty(_BLOCK_ROWS, np.intp)
        _descend(table, span.start, nodes.routes, nodes.missing_left, active, found)
        for mapping in maps:
            found = mapping.take(found, axis=0)
        return found

    if len(X) <= TASK_ROWS:
        return find(slice(0, len(X)))
    like = find(slice(0, 0))
    result = np.empty((len(X), *like.shape[1:]), like.dtype)
    with Workers(thread_count(n_jobs)) as workers:
        workers.run(lambda span: np.copyto(result[span], find(span)), spans_of(len(X), TASK_ROWS))
    return result


@compiled
def _descend(
    table: Table, first_row: int, routes: Array, missing_left: Array, active: Array, nodes: Array
) -> None:
    """A block of rows goes down a level at a time, so that their cache misses overlap."""
    # In a narrow row-major table, each step also asks for one cache line of the next block.
    line = 8 if table.is_double else 16
    is_narrow = table.column_step == 1 and table.row_step <= _MOST_LINES_AHEAD * line
    for block in range(0, len(nodes), _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, len(nodes) - block)
        ahead = (first_row + block + count) * table.row_step
        last = ahead + count * table.row_step * is_narrow
        for index in range(count):
            active[index], nodes[at(block + index)] = block + index, 0
        count *= is_split(routes, 0)
        while count:
            for index in range(count):
                if ahead < last:
                    prefetch_cell(table, ahead)
                    ahead += line
                row = active[index]
                child = child_for(table, first_row + row, routes, missing_left, nodes[at(row)])
                nodes[at(row)] = child
                prefetch(routes, child)
            kept = 0
            for index in range(count):
                active[at(kept)] = row = active[index]
                kept += is_split(routes, nodes[at(row)])
            count = kept
