"""Rows down finished trees, a thread each.

Each call waits for its kernel, since another library may then change X from a stream of its own.
"""

from typing import Any

import numpy as np

from gputree.engine.classic.blending import Forks, blend
from gputree.engine.records import Array
from gputree.engine.routing import Ensemble, add_leaf, leaf_for, routing_of
from gputree.engine.table import Table
from gputree.kernels.block import grid_thread
from gputree.kernels.launch import kernel
from gputree.kernels.memory import upload_all
from gputree.kernels.runtime import cupy, wait
from gputree.kernels.staged import add_up_staged
from gputree.kernels.table import upload_table


def look_up(routing: tuple, X: Any, maps: tuple[np.ndarray, ...]) -> Array:
    """Each row's leaf number, used as an index into each of `maps` in turn."""
    found = cupy.empty(X.shape[0], np.int64)
    _descend.for_each(len(found), upload_table(X), *map(upload_all, routing), found)
    wait()
    return mapped(found, maps)


def mapped(found: Array, maps: tuple[np.ndarray, ...]) -> Array:
    for mapping in maps:
        if mapping.dtype.kind in "biuf":
            found = cupy.asarray(mapping)[found]
        else:  # a GPU array cannot hold strings
            found = mapping[found.get()]
    return found


def add_up(ensemble: Ensemble, X: Any, sums: Array) -> None:
    """Add what each row's leaves hold to `sums[row]`, in the order of the trees."""
    table = upload_table(X)
    if not add_up_staged(ensemble, table, X.shape[1], sums):
        _add_up.for_each(len(sums), table, upload_all(ensemble), sums)
    wait()


def blend_rows(forks: Forks, X: Any, width: int) -> tuple[Array, Array]:
    n_rows = X.shape[0]
    reached, shares = cupy.empty(n_rows, np.int64), cupy.zeros((n_rows, max(1, width)))
    _blend.for_each(n_rows, upload_all(forks), upload_table(X), width, reached, shares)
    wait()
    return reached, shares[:, :width]


@kernel
def _blend(
    count: int, forks: Forks, table: Table, width: int, reached: Array, shares: Array
) -> None:
    row = grid_thread()
    if row < count:
        reached[row] = blend(forks, table, row, shares[row, :width])


@kernel
def _descend(
    count: int, table: Table, routes: Array, missing_left: Array, subsets: Any, leaves: Array
) -> None:
    row = grid_thread()
    if row < count:
        leaves[row] = leaf_for(table, row, routes, missing_left, subsets)


@kernel
def _add_up(count: int, table: Table, ensemble: Ensemble, sums: Array) -> None:
    row = grid_thread()
    for tree in range(len(ensemble.roots) - 1 if row < count else 0):
        routes, missing_left, subsets = routing_of(ensemble, tree)
        add_leaf(ensemble, routes[leaf_for(table, row, routes, missing_left, subsets)], sums, row)
