"""The user's table as compiled code reads it: in place, whatever its layout and float width."""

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


def steps_of(X: Array) -> tuple[int, int, int] | None:
    """A matrix's row step, column step and reach, in cells. None if it must be copied."""
    (row_step, row_rest), (column_step, column_rest) = (divmod(s, X.itemsize) for s in X.strides)
    if row_rest or column_rest or min(row_step, column_step) < 0:
        return None
    return row_step, column_step, (len(X) - 1) * row_step + (X.shape[1] - 1) * column_step + 1


def table_of(
    cells: Array, row_step: int, column_step: int, singles: Array, doubles: Array
) -> Table:
    """`cells` take the place of the placeholder of their own width."""
    if cells.dtype.itemsize == 8:
        return Table(singles, cells, 1, row_step, column_step)
    return Table(cells, doubles, 0, row_step, column_step)


def as_table(X: np.ndarray) -> Table:
    """View a float32 or float64 host matrix as a `Table`."""
    if X.flags.c_contiguous and X.flags.aligned:  # the quick way, for predicting one row
        cells, row_step, column_step = X.reshape(-1), X.shape[1], 1
    elif X.flags.aligned and (steps := steps_of(X)):
        row_step, column_step, reach = steps
        cells = np.lib.stride_tricks.as_strided(X, (reach,), (X.itemsize,))
    else:
        return as_table(X.copy())
    # Numba would compile once for writable arrays and once for the others.
    return table_of(read_only(cells), row_step, column_step, _NO_SINGLES, _NO_DOUBLES)


@inlined
def cell_of(table: Table, row: int, feature: int) -> Array:
    return at(row * table.row_step + feature * table.column_step)


@inlined
def value_at(table: Table, row: int, feature: int) -> float:
    cell = cell_of(table, row, feature)
    value = table.doubles[cell] if table.is_double else np.float64(table.singles[cell])
    return value + 0.0  # -0.0 becomes 0.0, so equal values have equal bits
