"""Rows down a finished tree, a thread each."""

import numpy as np

from gputree.engine.records import Array
from gputree.engine.routing import child_for, is_split
from gputree.kernels.block import grid_thread
from gputree.kernels.runtime import cupy, kernel, upload, upload_table
from gputree.table import Table
from gputree.tree import Tree


def look_up(tree: Tree, X: Array, maps: tuple[np.ndarray, ...]) -> Array:
    """Each row's leaf number, used as an index into each of `maps` in turn."""
    found = cupy.empty(len(X), np.int64)
    routes, missing_left = upload(tree.nodes.routes), upload(tree.nodes.missing_left)
    _descend.for_each(len(X), upload_table(X), routes, missing_left, found)
    for mapping in maps:
        if mapping.dtype.kind in "biuf":
            found = cupy.asarray(mapping)[found]
        else:  # a GPU array cannot hold strings
            found = mapping[found.get()]
    return found


@kernel
def _descend(count: int, table: Table, routes: Array, missing_left: Array, leaves: Array) -> None:
    row = grid_thread()
    if row < count:
        node = 0
        while is_split(routes, node):
            node = child_for(table, row, routes, missing_left, node)
        leaves[row] = node
