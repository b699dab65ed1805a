"""Floating-point steps that give the same bits on a CPU and on a GPU."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.jit import inlined

wide: Any = np.int64  # widens an integer, so that a variable or an argument keeps one type

LN2 = math.log(2.0)
LAST_INTEGER = 2**63 - 1
_AHEAD = 6
_EXPONENT_BITS = 0x7FF << 52
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_ATANH_SERIES = tuple(1.0 / odd for odd in range(19, 0, -2))
_EXP_SERIES = tuple(1.0 / math.factorial(power) for power in range(12, -1, -1))
# The first part is short, so that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float's last bits


@intrinsic
def product(_typing: Any, _a: Any, _b: Any) -> Any:
    """`a * b`, rounded. Use it before any sum: CUDA would fuse the two and round only once."""

    def emit(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        if not builder.module.triple.startswith("nvptx"):
            return builder.fmul(*operands)
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        multiply = cgutils.get_or_insert_function(builder.module, kind, "llvm.nvvm.mul.rn.d")
        return builder.call(multiply, operands)

    return types.float64(types.float64, types.float64), emit


@intrinsic
def choose(_typing: Any, _condition: Any, _if_true: Any, _if_false: Any) -> Any:
    """One of two integers, without a branch, for conditions that a CPU cannot predict."""

    def emit(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        chosen = builder.select(*operands)
        if not builder.module.triple.startswith("nvptx"):
            chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def as_float(_typing: Any, _integer: Any) -> Any:
    """`float(integer)`, in steps that vectors have on an x86 CPU without AVX-512."""

    def emit(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        (whole,), word, double = operands, ir.IntType(64), ir.DoubleType()
        is_x86 = builder.module.triple.startswith("x86")
        if not is_x86 or "+avx512dq" in context.codegen().magic_tuple()[2]:
            return builder.sitofp(whole, double)
        # Each half rides in the last bits of a power of two, and only the final sum rounds.
        high = builder.xor(builder.lshr(whole, word(32)), word(0x4530000080000000))
        low = builder.or_(builder.and_(whole, word(0xFFFFFFFF)), word(0x4330000000000000))
        upper = builder.fsub(builder.bitcast(high, double), double(2.0**84 + 2.0**63 + 2.0**52))
        return builder.fadd(upper, builder.bitcast(low, double))

    return types.float64(types.int64), emit


@intrinsic
def _prefetch(_typing: Any, array: Any, _index: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, operands: Any) -> None:
        if builder.module.triple.startswith("nvptx"):
            held, index = context.make_array(array)(context, builder, operands[0]), operands[1]
            offset = builder.mul(index, builder.extract_value(held.strides, 0))
            address = builder.add(builder.ptrtoint(held.data, index.type), offset)
            kind = ir.FunctionType(ir.VoidType(), [index.type])
            builder.asm(kind, "prefetch.L1 [$0];", "l", [address], side_effect=True)

    return types.void(array, types.int64), emit


@inlined
def read_ahead(items: Any, position: int) -> None:
    """On a GPU, fetch an item that a walk will soon reach. A CPU does that by itself."""
    if _AHEAD:
        _prefetch(items, min(position + _AHEAD, len(items) - 1))


@inlined
def at(index: Any) -> Any:
    """An index known not to be negative, which spares Numba's wrap-around test."""
    return np.uint64(index)


@inlined
def bits_of(value: float) -> Any:
    return np.float64(value).view(np.int64)


@inlined
def from_bits(bits: int) -> Any:
    return np.int64(bits).view(np.float64)


@inlined
def ordered_bits(value: float) -> int:
    """An integer that sorts as the value does, with NaN last."""
    bits = bits_of(value)
    return LAST_INTEGER if math.isnan(value) else bits ^ (bits >> 63 & LAST_INTEGER)


@inlined
def from_ordered_bits(key: int) -> float:
    return from_bits(key ^ (key >> 63 & LAST_INTEGER))


@inlined
def log(value: float) -> float:
    """The natural logarithm of a positive, normal number. The devices' own `log`s differ."""
    bits = bits_of(value)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = from_bits(bits - (exponent << 52))  # in [√½, √2)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = product(ratio, ratio)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = product(series, square) + coefficient
    return product(float(exponent), LN2) + product(2.0 * ratio, series)


@inlined
def exp(value: float) -> float:
    """As `log`. It stays between the least and the greatest normal numbers."""
    value = value if value < 709.0 else 709.0
    value = value if value > -708.0 else -708.0
    shifted = product(value, 1.0 / LN2) + _ROUNDER
    exponent = shifted - _ROUNDER
    rest = value - product(exponent, _LN2_HIGH) - product(exponent, _LN2_LOW)
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = product(series, rest) + coefficient
    return from_bits(bits_of(series) + (bits_of(shifted) << 52))


@inlined
def unit_of(magnitude: float) -> float:
    """A divisor that brings `magnitude` into [1, 2): a power of two, so dividing is exact."""
    power = from_bits(bits_of(magnitude) & _EXPONENT_BITS)
    if power > 0.0:
        return power
    return magnitude if magnitude > 0.0 else 1.0  # subnormal, or zero


@inlined
def midpoint(lower: float, upper: float) -> float:
    """A threshold that is at least `lower` and less than `upper`."""
    middle = product(lower, 0.5) + product(upper, 0.5)
    return middle if lower <= middle < upper else lower


@inlined
def is_fragile(lower: float, threshold: float, upper: float) -> bool:
    """Whether rounding to float32 would carry one of a threshold's neighbours across it."""
    return not np.float64(np.float32(lower)) <= threshold < np.float64(np.float32(upper))


@inlined
def count_below(ascending: Any, value: float) -> int:
    """Binary search, with the same number of steps for every value."""
    first, size = 0, len(ascending)
    while size > 1:
        half = size >> 1
        first += choose(ascending[at(first + half - 1)] < value, half, 0)
        size -= half
    return first + choose(ascending[at(first)] < value, 1, 0)
