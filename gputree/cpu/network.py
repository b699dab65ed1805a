"""Sorting a short list of int64 with Batcher's bitonic network, in vector registers.

Compiled code cannot call NumPy's sort, and a sort that branches is several times slower. Every
comparison puts the smaller number first, so those that reach past the list's end can be left out.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.cpu.intrinsics import cell_address
from gputree.engine.arithmetic import LAST_INTEGER, at
from gputree.engine.records import Array
from gputree.jit import inlined

BLOCK = 64  # numbers that are held in registers at once
_LANES = 8


def _pointer(context: Any, builder: Any, signature: Any, operands: Any, size: int) -> Any:
    kind = ir.VectorType(ir.IntType(64), size)
    return builder.bitcast(cell_address(context, builder, signature, operands), kind.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _extremes(builder: Any, first: Any, second: Any) -> list[Any]:
    kind = ir.FunctionType(first.type, [first.type] * 2)
    names = (f"llvm.{name}.v{first.type.count}i64" for name in ("smin", "smax"))
    functions = (cgutils.get_or_insert_function(builder.module, kind, name) for name in names)
    return [builder.call(function, [first, second]) for function in functions]


def _halvings(size: int) -> list[int]:
    return [size >> shift for shift in range(1, size.bit_length())]


def _network(size: int, stages: list[int], n_rows: int = 1) -> Any:
    """In each stage, number i meets number `i ^ stage`.

    Meanwhile they lie by columns of `n_rows`, so that neighbours meet without changing lanes.
    """
    lanes = [number % n_rows * (size // n_rows) + number // n_rows for number in range(size)]
    numbers = [lanes.index(lane) for lane in range(size)]

    @intrinsic
    def run(_typing: Any, array: Any, _start: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
            pointer = _pointer(context, builder, signature, operands, size)
            held = builder.load(pointer, align=8)
            for stage in stages:
                partners = _shuffle(builder, held, held, [lanes[n ^ stage] for n in numbers])
                picks = [lane + size * (n > n ^ stage) for lane, n in enumerate(numbers)]
                low, high = _extremes(builder, held, partners)
                held = _shuffle(builder, low, high, picks)
            builder.store(_shuffle(builder, held, held, lanes), pointer, align=8)

        return types.void(array, types.intp), emit

    return run


def _sorter(size: int) -> Any:
    runs = [2 * half for half in reversed(_halvings(size))]
    stages = [stage for run in runs for stage in (run - 1, *_halvings(run // 2))]
    return _network(size, stages, max(1, size // _LANES))


def _exchanger(mirrored: bool) -> Any:
    """Each number of one block meets the same, or the opposite, number of a later block."""

    @intrinsic
    def run(_typing: Any, array: Any, _first: Any, _second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
            lower, upper = (
                _pointer(context, builder, signature, (operands[0], start), BLOCK)
                for start in operands[1:]
            )
            order = list(range(BLOCK))[:: -1 if mirrored else 1]
            later = builder.load(upper, align=8)
            low, high = _extremes(
                builder, builder.load(lower, align=8), _shuffle(builder, later, later, order)
            )
            builder.store(low, lower, align=8)
            builder.store(_shuffle(builder, high, high, order), upper, align=8)

        return types.void(array, types.intp, types.intp), emit

    return run


_sort_8, _sort_16, _sort_32, _sort_block = map(_sorter, (8, 16, 32, BLOCK))
_merge_block = _network(BLOCK, _halvings(BLOCK))
_exchange, _exchange_mirrored = _exchanger(False), _exchanger(True)


@inlined
def _pad(items: Array, start: int, count: int) -> None:
    for position in range(count):
        items[at(start + position)] = LAST_INTEGER


@inlined
def sort_first(items: Array, count: int) -> None:
    """Sort `items[:count]`. It overwrites up to BLOCK more."""
    if count <= 8:
        _pad(items, count, 8)
        _sort_8(items, 0)
    elif count <= 16:
        _pad(items, count, 8)
        _sort_16(items, 0)
    elif count <= 32:
        _pad(items, count, 16)
        _sort_32(items, 0)
    else:
        _pad(items, count, BLOCK)
        _sort_blocks(items, count)


@inlined
def _sort_blocks(items: Array, count: int) -> None:
    for start in range(0, count, BLOCK):
        _sort_block(items, start)
    half = BLOCK
    while half < count:
        for start in range(half, count, BLOCK):
            if start & half:
                _exchange_mirrored(items, start ^ (2 * half - BLOCK), start)
        distance = half >> 1
        while distance >= BLOCK:
            for start in range(distance, count, BLOCK):
                if start & distance:
                    _exchange(items, start - distance, start)
            distance >>= 1
        for start in range(0, count, BLOCK):
            _merge_block(items, start)
        half *= 2
