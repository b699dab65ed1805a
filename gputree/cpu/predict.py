"""Rows down a finished tree."""

import numpy as np

from gputree.cpu.workers import Workers, spans_of, thread_count
from gputree.engine.arithmetic import at
from gputree.engine.records import Array
from gputree.engine.routing import child_for, is_split
from gputree.jit import compiled
from gputree.table import Table, as_table
from gputree.tree import Tree

TASK_ROWS = 1 << 15
_BLOCK_ROWS = 128


def look_up(
    tree: Tree, X: np.ndarray, by_node: np.ndarray | None, n_jobs: int | None
) -> np.ndarray:
    """`by_node` at each row's leaf or, without it, the leaf's number."""
    table, nodes = as_table(X), tree.nodes

    def find(span: slice) -> np.ndarray:
        leaves = np.empty(span.stop - span.start, np.intp)
        active = np.empty(_BLOCK_ROWS, np.intp)
        _descend(table, span.start, nodes.routes, nodes.missing_left, active, leaves)
        return leaves if by_node is None else by_node.take(leaves, axis=0)

    if len(X) <= TASK_ROWS:
        return find(slice(0, len(X)))
    like = np.empty(0, np.intp) if by_node is None else by_node
    result = np.empty((len(X), *like.shape[1:]), like.dtype)
    with Workers(thread_count(n_jobs)) as workers:
        workers.run(lambda span: np.copyto(result[span], find(span)), spans_of(len(X), TASK_ROWS))
    return result


@compiled
def _descend(
    table: Table,
    first_row: int,
    routes: Array,
    missing_left: Array,
    active: Array,
    nodes: Array,
) -> None:
    """A block of rows goes down a level at a time, so that their cache misses overlap."""
    for block in range(0, len(nodes), _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, len(nodes) - block)
        for index in range(count):
            active[index], nodes[at(block + index)] = block + index, 0
        count *= is_split(routes, 0)
        while count:
            kept = 0
            for index in range(count):
                row = active[index]
                child = child_for(table, first_row + row, routes, missing_left, nodes[at(row)])
                nodes[at(row)], active[at(kept)] = child, row
                kept += is_split(routes, child)
            count = kept
