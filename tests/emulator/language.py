"""A stand-in for `numba.cuda`: kernels compile for the CPU, and `scheduler` runs their threads."""

from types import ModuleType, SimpleNamespace

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_constant
from numba.extending import intrinsic, models, overload_attribute, register_model
from numba.np.arrayobj import populate_array

from tests.emulator import driver, scheduler
from tests.emulator.scheduler import wait_for_others

_INT64 = ir.IntType(64)
_compile = numba.njit(boundscheck=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)


class Dispatcher:
    stats = SimpleNamespace(cache_misses={})

    def __init__(self, function):
        self.py_func, self._compiled = function, _compile(function)

    def compile(self, kinds):
        handle = driver.load(self.py_func, kinds, self._compiled.compile(kinds))
        function = SimpleNamespace(handle=handle)
        return SimpleNamespace(library=SimpleNamespace(get_cufunc=lambda: function))


def jit(device=False, **_options):
    return _compile if device else Dispatcher


class _Register(types.Dummy):
    """The type of `threadIdx` and its like."""

    def __init__(self, index):
        self.index = index
        super().__init__(f"register {index}")


register_model(_Register)(models.OpaqueModel)
lower_constant(_Register)(lambda context, *_: context.get_dummy_value())


def _pointer(builder, address, kind):
    return builder.inttoptr(_INT64(address), kind.as_pointer())


def _load_register(builder, index):
    return builder.load(_pointer(builder, scheduler.registers[index:].ctypes.data, _INT64))


@intrinsic
def _read(_typing, register):
    def emit(_context, builder, _signature, _operands):
        return builder.trunc(_load_register(builder, register.index), ir.IntType(32))

    return types.int32(register), emit


overload_attribute(_Register, "x")(lambda register: lambda register: _read(register))  # noqa: ARG005


@intrinsic(prefer_literal=True)
def _shared_array(_typing, length, dtype):
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context, builder, _signature, _operands):
        element, size = context.get_data_type(kind.dtype), kind.dtype.bitwidth // 8
        count, address = _INT64(length.literal_value), scheduler.dynamic_memory.ctypes.data
        if length.literal_value:
            address = scheduler.allocate_shared(length.literal_value * size)
        else:
            count = builder.sdiv(_load_register(builder, scheduler.DYNAMIC_BYTES), _INT64(size))
        data = _pointer(builder, address, element)
        array = context.make_array(kind)(context, builder)
        populate_array(array, data, [count], [_INT64(size)], size, None)
        return array._getvalue()

    return kind(length, dtype), emit


@intrinsic
def _reinterpret(_typing, value, like):
    assert value.bitwidth == like.bitwidth, "only 64-bit values are shuffled"
    return like(value, like), lambda _c, builder, _s, args: builder.bitcast(args[0], args[1].type)


def _shuffle(operation):
    @_compile
    def shuffle(_mask, value, operand):
        return _reinterpret(wait_for_others(operation, _reinterpret(value, 0), operand), value)

    return shuffle


@_compile
def _syncthreads():
    wait_for_others(scheduler.BARRIER, 0, 0)


@_compile
def _ballot(_mask, vote):
    return np.int32(wait_for_others(scheduler.BALLOT, int(vote), 0))  # signed, as Numba's is


@intrinsic
def _popc(_typing, value):
    return value(value), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@_compile
def _atomic_add(array, index, amount):
    before = array[index]
    array[index] = before + amount
    return before


@_compile
def _atomic_max(array, index, value):
    array[index] = max(array[index], value)


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


cuda = _module(
    "emulated_cuda",
    jit=jit,
    threadIdx=SimpleNamespace(_numba_type_=_Register(scheduler.THREAD)),
    blockIdx=SimpleNamespace(_numba_type_=_Register(scheduler.BLOCK)),
    blockDim=SimpleNamespace(_numba_type_=_Register(scheduler.BLOCK_SIZE)),
    shared=_module("emulated_shared", array=_shared_array),
    atomic=_module("emulated_atomic", add=_atomic_add, max=_atomic_max),
    syncthreads=_syncthreads,
    shfl_sync=_shuffle(scheduler.SHUFFLE),
    shfl_xor_sync=_shuffle(scheduler.SHUFFLE_XOR),
    shfl_up_sync=_shuffle(scheduler.SHUFFLE_UP),
    ballot_sync=_ballot,
    popc=_popc,
)
