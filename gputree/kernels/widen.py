"""float32 to float64 on the GPU. CuPy's own conversion flushes subnormal numbers to zero."""

import numpy as np

from gputree.engine.records import Array
from gputree.engine.table import Table, value_at
from gputree.kernels.block import grid_thread
from gputree.kernels.launch import kernel
from gputree.kernels.runtime import cupy
from gputree.kernels.table import upload_table


def widen(column: Array) -> Array:
    doubles = cupy.empty(len(column), np.float64)
    _widen.for_each(len(column), upload_table(column[:, None]), doubles)
    return doubles


@kernel
def _widen(count: int, table: Table, doubles: Array) -> None:
    row = grid_thread()
    if row < count:
        doubles[row] = value_at(table, row, 0)
