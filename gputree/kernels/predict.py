"""Rows down a finished tree, a thread each."""

from typing import Any

import numpy as np

from gputree.engine.records import Array
from gputree.engine.routing import child_for, is_split
from gputree.kernels.block import grid_thread
from gputree.kernels.runtime import cupy, kernel, upload_all, upload_table
from gputree.table import Table


def look_up(routing: tuple, X: Any, maps: tuple[np.ndarray, ...]) -> Array:
    """Each row's leaf number, used as an index into each of `maps` in turn."""
    found = cupy.empty(X.shape[0], np.int64)
    _descend.for_each(len(found), upload_table(X), *map(upload_all, routing), found)
    for mapping in maps:
        if mapping.dtype.kind in "biuf":
            found = cupy.asarray(mapping)[found]
        else:  # a GPU array cannot hold strings
            found = mapping[found.get()]
    return found


@kernel
def _descend(
    count: int, table: Table, routes: Array, missing_left: Array, subsets: Any, leaves: Array
) -> None:
    row = grid_thread()
    if row < count:
        node = 0
        while is_split(routes, node):
            node = child_for(table, row, routes, missing_left, subsets, node)
        leaves[row] = node
