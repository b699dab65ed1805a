"""A stand-in for `numba.cuda`: kernels compile for the CPU, and `scheduler` runs their threads."""

import ctypes
import math
import threading
from collections import Counter
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_constant
from numba.extending import intrinsic, models, overload_attribute, register_model
from numba.np.arrayobj import populate_array

from tests.emulator import scheduler
from tests.emulator.scheduler import KernelFault, wait_for_others

_INT64 = ir.IntType(64)
_compile = numba.njit(boundscheck=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
_one_grid_at_a_time = threading.Lock()

launch_counts = Counter()  # by kernel
signatures = {}  # (module, kernel, Numba's types) -> the arguments, with ArrayShapes for arrays


class ArrayShape(NamedTuple):
    shape: tuple
    dtype: np.dtype


class DeviceArray:
    """What `from_cuda_array_interface` returns: good only as a kernel's argument."""

    def __init__(self, description, owner, sync):
        self._owners = owner
        owner = owner[0]
        assert not sync, "waiting for the stream at each launch would be slow"
        shape, dtype = description["shape"], np.dtype(description["typestr"])
        size = math.prod(shape) * dtype.itemsize
        if not size:
            raise KernelFault("Numba cannot pass an empty array's null pointer to a kernel")
        low, high = np.lib.array_utils.byte_bounds(owner.memory)
        if size != high - low or (shape == owner.shape and not owner.flags.c_contiguous):
            raise KernelFault("the description does not match the memory")
        memory = (ctypes.c_char * size).from_address(description["data"][0])
        self.dtype = dtype
        self.memory = np.frombuffer(memory, dtype).reshape(shape)

    def __len__(self):
        return len(self.memory)


def map_arrays(convert, value, kind):
    """`value`, with each `kind` inside its nested tuples converted."""
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map_arrays(convert, v, kind) for v in value)
    if not isinstance(value, int | float | np.number):
        raise KernelFault(f"a kernel was given a {type(value).__name__}")
    return value


class Dispatcher:
    stats = SimpleNamespace(cache_misses={})

    def __init__(self, function):
        self.function, self.compiled = function, _compile(function)

    def __getitem__(self, configuration):
        return lambda *arguments: self._launch(*configuration[:2], arguments)

    def _launch(self, n_blocks, n_threads, arguments):
        arguments = map_arrays(lambda array: array.memory, arguments, DeviceArray)
        kinds = tuple(map(numba.typeof, arguments))
        name = self.function.__module__, self.function.__name__
        launch_counts[name] += 1
        shapes = map_arrays(lambda a: ArrayShape(a.shape, a.dtype), arguments, np.ndarray)
        signatures.setdefault((*name, str(kinds)), shapes)
        with _one_grid_at_a_time:
            scheduler.run_grid(self.compiled.compile(kinds), arguments, n_blocks, n_threads)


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


@intrinsic
def _read(_typing, register):
    def emit(_context, builder, _signature, _operands):
        address = scheduler.registers[register.index :].ctypes.data
        return builder.trunc(builder.load(_pointer(builder, address, _INT64)), ir.IntType(32))

    return types.int32(register), emit


overload_attribute(_Register, "x")(lambda register: lambda register: _read(register))  # noqa: ARG005


@intrinsic(prefer_literal=True)
def _shared_array(_typing, length, dtype):
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context, builder, _signature, _operands):
        element, size = context.get_data_type(kind.dtype), kind.dtype.bitwidth // 8
        data = _pointer(builder, scheduler.allocate_shared(length.literal_value * size), element)
        array = context.make_array(kind)(context, builder)
        populate_array(array, data, [_INT64(length.literal_value)], [_INT64(size)], size, None)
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
    from_cuda_array_interface=DeviceArray,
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
