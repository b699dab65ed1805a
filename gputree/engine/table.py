"""The user's table as compiled code reads it: in place, whatever its layout.

On the host a table is a float matrix, a `Frame`, a `Stack` or a CSR matrix. Compiled code sees
those as a `Matrix`, `Columns`, `StackedRows` or `SparseRows`, and is compiled for each kind.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gputree.engine.arithmetic import at, count_below
from gputree.engine.records import Array, read_only, record
from gputree.jit import dispatched, inlined

COLUMN_DTYPES = tuple(map(np.dtype, (np.float32, np.float64, np.int64, np.int32, np.uint8)))
COLUMN = record(address="i8", step="i4", kind="i4")  # a step in bytes, an index in COLUMN_DTYPES


class Frame:
    """Host columns of one length, each of one of the COLUMN_DTYPES."""

    is_spilled = False

    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        self.columns = [
            c if c.flags.aligned and abs(c.strides[0]) < 2**31 else c.copy() for c in columns
        ]
        self.shape = len(columns[0]), len(columns)

    def release(self) -> None:
        """Give back the memory that reading has taken, if the columns lie in a file."""

    def read(self, features: slice = slice(None)) -> Iterator[np.ndarray]:
        for column in self.columns[features]:
            yield column
            self.release()

    def with_column(self, feature: int, column: np.ndarray) -> "Frame":
        self.release()
        changed = copy.copy(self)
        changed.columns = [*self.columns[:feature], column, *self.columns[feature + 1 :]]
        return changed


class Stack:
    """Host matrices of one float type, in C order, one below another: a Dask worker's chunks."""

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        self.parts, self.dtype = parts, parts[0].dtype
        self.borders = np.cumsum([0, *map(len, parts)])
        self.shape = int(self.borders[-1]), parts[0].shape[1]


class Matrix(NamedTuple):
    """One type for both float widths, so that less is compiled. One array is a placeholder."""

    singles: Array
    doubles: Array
    is_double: int
    row_step: int
    column_step: int


class Columns(NamedTuple):
    layout: Array  # COLUMN records; whoever holds this must also hold the columns
    is_double: int  # whether a value may need more bits than a float32 has


class StackedRows(NamedTuple):
    lasts: Array  # each part's last row
    origins: Array  # the address that row 0 would have in each part; as for `Columns`
    row_bytes: int
    is_double: int


class SparseRows(NamedTuple):
    starts: Array
    features: Array
    values: Array
    is_double: int


class Picked(NamedTuple):
    """Some rows of a table, any of them more than once, so that each copy has its own codes."""

    table: Any
    rows: Array
    is_double: int


type Table = Any  # one of the five above

_NO_SINGLES, _NO_DOUBLES = read_only(np.zeros(1, np.float32)), read_only(np.zeros(1))


def steps_of(X: Array) -> tuple[int, int, int] | None:
    """A matrix's row step, column step and reach, in cells. None if it must be copied."""
    (row_step, row_rest), (column_step, column_rest) = (divmod(s, X.itemsize) for s in X.strides)
    if row_rest or column_rest or min(row_step, column_step) < 0:
        return None
    return row_step, column_step, (len(X) - 1) * row_step + (X.shape[1] - 1) * column_step + 1


def matrix_of(
    cells: Array, row_step: int, column_step: int, singles: Array, doubles: Array
) -> Matrix:
    """`cells` take the place of the placeholder of their own width."""
    if cells.dtype.itemsize == 8:
        return Matrix(singles, cells, 1, row_step, column_step)
    return Matrix(cells, doubles, 0, row_step, column_step)


def columns_at(addresses: Sequence[int], columns: Sequence[Array]) -> Columns:
    layout = [
        (address, column.strides[0], COLUMN_DTYPES.index(column.dtype))
        for address, column in zip(addresses, columns, strict=True)
    ]
    is_double = not all(np.can_cast(column.dtype, np.float32) for column in columns)
    return Columns(np.array(layout, COLUMN), int(is_double))


def is_matrix(X: Any) -> bool:
    return hasattr(X, "strides")


def as_table(X: Any) -> Table:
    """View a host table. The view of a `Frame` or a `Stack` is good only while that lives."""
    if isinstance(X, Frame):
        return columns_at([column.ctypes.data for column in X.columns], X.columns)
    if isinstance(X, Stack):
        row_bytes, addresses = X.shape[1] * X.dtype.itemsize, [own.ctypes.data for own in X.parts]
        origins = addresses - X.borders[:-1] * row_bytes
        return StackedRows(X.borders[1:] - 1, origins, row_bytes, int(X.dtype.itemsize == 8))
    if not is_matrix(X):
        # The spare element keeps an empty matrix from making empty kernel arguments.
        features, values = np.append(X.indices, np.int32(0)), np.append(X.data, np.float64(0))
        starts = X.indptr.astype(np.int64)
        return SparseRows(starts, features.astype(np.int32, copy=False), values, 1)
    if X.flags.c_contiguous and X.flags.aligned:  # the quick way, for predicting one row
        cells, row_step, column_step = X.reshape(-1), X.shape[1], 1
    elif X.flags.aligned and (steps := steps_of(X)):
        row_step, column_step, reach = steps
        cells = np.lib.stride_tricks.as_strided(X, (reach,), (X.itemsize,))
    else:
        return as_table(X.copy())
    # Numba would compile once for writable arrays and once for the others.
    return matrix_of(read_only(cells), row_step, column_step, _NO_SINGLES, _NO_DOUBLES)


@intrinsic
def _load(_typing: Any, _address: Any, kind: Any) -> Any:
    """The number of NumPy type `kind` at an address."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        pointer = context.get_data_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(operands[0], pointer))

    return kind.dtype(types.int64, kind), emit


@inlined
def cell_of(table: Matrix, row: int, feature: int) -> Array:
    return at(row * table.row_step + feature * table.column_step)


@inlined
def address_of(table: Columns, row: int, feature: int) -> int:
    column = table.layout[at(feature)]
    return column.address + np.int64(row) * column.step


def _value_in_columns(table: Columns, row: int, feature: int) -> float:
    address, kind = address_of(table, row, feature), table.layout[at(feature)].kind
    if kind == 0:
        return np.float64(_load(address, np.float32)) + 0.0
    if kind == 1:
        return _load(address, np.float64) + 0.0
    if kind == 2:
        return np.float64(_load(address, np.int64))
    return np.float64(_load(address, np.int32) if kind == 3 else _load(address, np.uint8))


@inlined
def row_address(table: StackedRows, row: int) -> int:
    return table.origins[at(count_below(table.lasts, row))] + np.int64(row) * table.row_bytes


@inlined
def stacked_value(table: StackedRows, address: int, feature: int) -> float:
    if table.is_double:
        return _load(address + 8 * feature, np.float64) + 0.0
    return np.float64(_load(address + 4 * feature, np.float32)) + 0.0


def _value_in_stacked_rows(table: StackedRows, row: int, feature: int) -> float:
    return stacked_value(table, row_address(table, row), feature)


def _value_in_sparse_rows(table: SparseRows, row: int, feature: int) -> float:
    low, high = table.starts[at(row)], table.starts[at(row + 1)]
    while low < high:
        middle = (low + high) >> 1
        if table.features[at(middle)] == feature:
            return table.values[at(middle)] + 0.0
        if table.features[at(middle)] < feature:
            low = middle + 1
        else:
            high = middle
    return 0.0


def _value_in_picked(table: Picked, row: int, feature: int) -> float:
    return value_at(table.table, table.rows[at(row)], feature)


@dispatched(
    {
        Columns: _value_in_columns,
        StackedRows: _value_in_stacked_rows,
        SparseRows: _value_in_sparse_rows,
        Picked: _value_in_picked,
    }
)
def value_at(table: Table, row: int, feature: int) -> float:
    cell = cell_of(table, row, feature)
    value = table.doubles[cell] if table.is_double else np.float64(table.singles[cell])
    return value + 0.0  # -0.0 becomes 0.0, so equal values have equal bits
