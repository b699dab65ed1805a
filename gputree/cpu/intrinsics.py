"""Prefetching, alignment and paired adds, which Numba does not provide."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.engine.table import (
    Columns,
    Picked,
    SparseRows,
    StackedRows,
    Table,
    address_of,
    cell_of,
    row_address,
)
from gputree.jit import dispatched, inlined

LOOKAHEAD = 24  # entries between asking for a row and reading it
_MOST_LINES_AHEAD = 8
_LINE_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """It starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % _LINE_BYTES :][:size].view(dtype).reshape(shape)


def cell_address(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, operands[0])
    return builder.gep(array.data, [operands[1]])


def _emit_prefetch(builder: Any, pointer: Any) -> None:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, word(0), word(3), word(1)])  # to read, to keep, as data


@intrinsic
def prefetch(_typing: Any, array: Any, _cell: Any) -> Any:
    """Start loading `array.flat[cell]` into the cache. A cell past the end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        address = cell_address(context, builder, signature, operands)
        _emit_prefetch(builder, builder.bitcast(address, cgutils.voidptr_t))

    return types.void(array, types.intp), emit


@intrinsic
def _prefetch_address(_typing: Any, _address: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, operands: Any) -> None:
        _emit_prefetch(builder, builder.inttoptr(operands[0], cgutils.voidptr_t))

    return types.void(types.int64), emit


@intrinsic
def add_pair(_typing: Any, array: Any, _cell: Any, _first: Any, _second: Any) -> Any:
    """Add to int64 `array.flat[cell]` and to its successor in one vector instruction."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        pair = ir.VectorType(ir.IntType(64), 2)
        amounts = pair(ir.Undefined)
        for lane, amount in enumerate(operands[2:]):
            amounts = builder.insert_element(amounts, amount, ir.IntType(32)(lane))
        address = builder.bitcast(
            cell_address(context, builder, signature, operands), pair.as_pointer()
        )
        builder.store(builder.add(builder.load(address, align=8), amounts), address, align=8)

    return types.void(array, types.intp, types.int64, types.int64), emit


@dispatched({Columns: lambda *_: None, SparseRows: lambda *_: None})
def prefetch_cell(table: Table, cell: int) -> None:
    if table.is_double:
        prefetch(table.doubles, cell)
    else:
        prefetch(table.singles, cell)


def _prefetch_in_columns(table: Columns, row: int, feature: int) -> None:
    _prefetch_address(address_of(table, row, feature))


def _prefetch_in_stack(table: StackedRows, row: int, feature: int) -> None:
    _prefetch_address(row_address(table, row) + (feature << 2 + table.is_double))


def _prefetch_in_picked(table: Picked, row: int, feature: int) -> None:
    prefetch_value(table.table, table.rows[row], feature)


@dispatched(
    {
        Columns: _prefetch_in_columns,
        StackedRows: _prefetch_in_stack,
        SparseRows: lambda *_: None,
        Picked: _prefetch_in_picked,
    }
)
def prefetch_value(table: Table, row: int, feature: int) -> None:
    prefetch_cell(table, cell_of(table, row, feature))


@dispatched({Columns: lambda _: 1, SparseRows: lambda _: 16, Picked: lambda _: 16})
def features_per_line(table: Table) -> int:
    """How many of a row's values to read together: those that may share a cache line."""
    return 16 if table.column_step == 1 else 1


@dispatched({Columns: lambda _: (0, 1), SparseRows: lambda _: (0, 1)})
def narrow_steps(table: Table) -> tuple[int, int]:
    """The cells in a row and in a cache line. No row has any unless it is narrow and contiguous."""
    line = 8 if table.is_double else 16
    is_narrow = table.column_step == 1 and table.row_step <= _MOST_LINES_AHEAD * line
    return table.row_step * is_narrow, line


@inlined
def prefetch_row(table: Table, row: int) -> None:
    """Only a narrow one."""
    row_step, line = narrow_steps(table)
    for cell in range(0, row_step + line - 1 if row_step else 0, line):
        prefetch_cell(table, row * row_step + min(cell, row_step - 1))
