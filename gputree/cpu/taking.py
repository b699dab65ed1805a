"""Copies of some rows or columns of a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gputree.cpu.intrinsics import LOOKAHEAD, prefetch_value
from gputree.engine.records import Array
from gputree.engine.table import (
    Frame,
    Matrix,
    Stack,
    StackedRows,
    as_table,
    is_matrix,
    row_address,
    stacked_value,
    value_at,
)
from gputree.jit import compiled

_BLOCK_ROWS = 16


def take_columns(X: Any, rows: np.ndarray, features: slice) -> np.ndarray:
    """Part of a host table, as a new `[feature, row]` float array."""
    if isinstance(X, Frame):
        return np.array([column[rows] for column in X.read(features)], np.float64)
    chosen = range(X.shape[1])[features]
    if is_matrix(X):
        part = np.empty((len(chosen), len(rows)), X.dtype)
        _copy_columns(as_table(X), rows.astype(np.int32, copy=False), chosen.start, part)
        return part
    part = _from_stack(X, rows, chosen) if isinstance(X, Stack) else X[rows][:, features].toarray()
    return np.ascontiguousarray(part.T)


@compiled
def _copy_columns(table: Matrix, rows: Array, first: int, part: Array) -> None:
    for block in range(0, len(rows), _BLOCK_ROWS):
        own = rows[block : block + _BLOCK_ROWS]
        for later in rows[block + _BLOCK_ROWS : block + 2 * _BLOCK_ROWS]:
            prefetch_value(table, later, first)
            prefetch_value(table, later, first + len(part) - 1)
        for column in range(len(part)):
            values = part[column, block:]
            for index in range(len(own)):
                values[index] = value_at(table, own[index], first + column)


def take_rows(X: Any, rows: Array) -> Any:
    if isinstance(X, Frame):
        rows = rows.astype(np.intp, copy=False)  # else each column would convert them
        return Frame([column[rows] for column in X.read()])
    return _from_stack(X, rows, range(X.shape[1])) if isinstance(X, Stack) else X[rows]


def _from_stack(X: Stack, rows: np.ndarray, features: range) -> np.ndarray:
    part = np.empty((len(rows), len(features)), X.dtype)
    _copy_values(as_table(X), rows.astype(np.int32, copy=False), features.start, part)
    return part


@compiled
def _copy_values(table: StackedRows, rows: Array, first: int, part: Array) -> None:
    count = part.shape[1]
    for index, row in enumerate(rows):
        later = rows[min(index + LOOKAHEAD, len(rows) - 1)]
        prefetch_value(table, later, first)
        prefetch_value(table, later, first + count - 1)
        address, own = row_address(table, row), part[index]
        for column in range(count):
            own[column] = stacked_value(table, address, first + column)


def by_columns(X: Any, features: np.ndarray) -> Iterator[Any]:
    """Groups of some jobs on these features, so that little of a spilled table is read at once."""
    if not (isinstance(X, Frame) and X.is_spilled):
        yield slice(None)
        return
    for feature in np.unique(features):
        yield np.flatnonzero(features == feature)
        X.release()
