"""The user's table as compiled code reads it: in place, whatever its layout and float width."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.records import Array, read_only
from gputree.jit import inlined


class Table(NamedTuple):
    """One type for every table, so that nothing is compiled twice. One array is a placeholder."""

    singles: Array
    doubles: Array
    is_double: int
    row_step: int
    column_step: int


_NO_SINGLES, _NO_DOUBLES = read_only(np.zeros(1, np.float32)), read_only(np.zeros(1))


def as_table(X: Array, xp: ModuleType = np) -> Table:
    """View a float32 or float64 matrix of the array module `xp` as a `Table`."""
    size = X.itemsize
    if X.flags.c_contiguous:
        cells, row_step, column_step = X.reshape(-1), X.shape[1], 1
    elif any(stride < 0 or stride % size for stride in X.strides):
        return as_table(xp.ascontiguousarray(X), xp)
    else:
        row_step, column_step = X.strides[0] // size, X.strides[1] // size
        length = (X.shape[0] - 1) * row_step + (X.shape[1] - 1) * column_step + 1
        cells = xp.lib.stride_tricks.as_strided(X, (length,), (size,))
    if xp is np:  # Numba would compile once for writable arrays and once for the others
        cells, singles, doubles = read_only(cells), _NO_SINGLES, _NO_DOUBLES
    else:
        singles, doubles = xp.empty(1, np.float32), xp.empty(1, np.float64)
    if size == 8:
        return Table(singles, cells, 1, row_step, column_step)
    return Table(cells, doubles, 0, row_step, column_step)


@inlined
def cell_of(table: Table, row: int, feature: int) -> Array:
    return at(row * table.row_step + feature * table.column_step)


@inlined
def value_at(table: Table, row: int, feature: int) -> float:
    cell = cell_of(table, row, feature)
    value = table.doubles[cell] if table.is_double else np.float64(table.singles[cell])
    return value + 0.0  # -0.0 becomes 0.0, so equal values have equal bits
