"""The user's table, in whatever form it comes, as a kernel argument."""

from typing import Any

import numpy as np

from gputree.engine.table import (
    Columns,
    Frame,
    SparseRows,
    Stack,
    Table,
    as_table,
    columns_at,
    is_matrix,
    matrix_of,
    steps_of,
)
from gputree.kernels.memory import Buffer, upload
from gputree.kernels.runtime import cupy


def _upload_array(host: np.ndarray) -> Any:
    """`cupy.asarray` would pin, and keep, a second copy on the host."""
    host = host if host.flags.f_contiguous else np.ascontiguousarray(host)
    array = cupy.empty(host.shape, host.dtype, order="C" if host.flags.c_contiguous else "F")
    array.set(host)
    return array


def _upload_frame(frame: Frame) -> Columns:
    # A column that only holds a place is one value, repeated by a step of zero.
    held = [_upload_array(column if column.strides[0] else column[:1]) for column in frame.read()]
    layout, is_double = columns_at([column.data.ptr for column in held], held)
    layout["step"][[len(column) == 1 for column in held]] = 0
    described = upload(layout)
    described.held = held
    return Columns(described, is_double)


def upload_table(X: Any) -> Table:
    """A table as a kernel argument. A matrix that is on the GPU is not copied."""
    if isinstance(X, Frame):
        return _upload_frame(X)
    if isinstance(X, Stack):
        whole = cupy.empty(X.shape, X.dtype)
        for part, start in zip(X.parts, X.borders.tolist(), strict=False):
            whole[start : start + len(part)].set(part)
        return upload_table(whole)
    if not is_matrix(X):
        *arrays, is_double = as_table(X)
        starts, features, values = map(_upload_array, arrays)
        return SparseRows(starts, features, values, is_double)
    if isinstance(X, np.ndarray):
        X = _upload_array(X)
    if not (steps := steps_of(X)):
        return upload_table(X.copy())
    row_step, column_step, reach = steps
    placeholders = Buffer(1, np.float32), Buffer(1, np.float64)
    return matrix_of(Buffer(reach, X.dtype, X), row_step, column_step, *placeholders)
