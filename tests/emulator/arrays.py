"""A stand-in for CuPy: NumPy behind the few calls that gputree makes, as strict as CuPy.

New memory holds garbage, host and device arrays do not mix, and a pool counts the bytes in use.
"""

import ctypes
import operator
import weakref
from contextlib import nullcontext
from types import MappingProxyType, ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


class Pool:
    capacity = 1 << 30

    def __init__(self):
        self._used = self._limit = 0
        self._sizes = {}  # by address

    def claim(self, array):
        if self._used + array.nbytes > (self._limit or self.capacity):
            raise OutOfMemoryError(f"Out of memory allocating {array.nbytes:,} bytes")
        self._used += array.nbytes
        self._sizes[array.ctypes.data] = array.nbytes
        weakref.finalize(array, self._release, array.ctypes.data)
        return array

    def _release(self, address):
        self._used -= self._sizes.pop(address)

    def holds(self, address, size):
        return self._sizes.get(address, 0) >= size or any(
            start <= address <= start + own - size for start, own in self._sizes.copy().items()
        )

    def set_limit(self, size):
        self._limit = size

    def get_limit(self):
        return self._limit

    def used_bytes(self):
        return self._used

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        """Nothing is kept for reuse."""


pool = Pool()


class Device(NamedTuple):
    id: int = 0
    attributes = MappingProxyType({"MaxSharedMemoryPerBlockOptin": 99 << 10})

    def use(self):
        assert self.id == 0


class Stream(nullcontext):
    ptr = 0

    def __init__(self, **_options):
        super().__init__(self)

    def synchronize(self):
        """Every call has finished when it returns."""


def _unwrap(value):
    if isinstance(value, np.ndarray | list):
        raise TypeError("CuPy takes no host array here")
    if isinstance(value, tuple):
        return tuple(map(_unwrap, value))
    return value.memory if isinstance(value, ndarray) else value


def _wrap(result, *sources):
    if result is None:
        return None
    result = np.asarray(result)
    if result.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {result.dtype}")
    is_view = any(isinstance(s, np.ndarray) and np.may_share_memory(result, s) for s in sources)
    return ndarray(result if is_view else pool.claim(result.copy(order="K")))


def _on_device(function):
    def call(*arguments, **options):
        arguments = _unwrap(arguments)
        with np.errstate(all="ignore"):
            return _wrap(function(*arguments, **options), *arguments)

    return call


class MemoryPointer(NamedTuple):
    ptr: int

    def copy_from_host_async(self, address, size):
        assert not size or pool.holds(self.ptr, size)
        ctypes.memmove(self.ptr, address, size)

    def memset_async(self, byte, size):
        assert not size or pool.holds(self.ptr, size)
        ctypes.memset(self.ptr, byte, size)


class ndarray:
    __array_ufunc__ = None

    def __init__(self, memory):
        self.memory = memory

    def __array__(self, *_arguments, **_options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    @property
    def __cuda_array_interface__(self):
        return self.memory.__array_interface__

    @property
    def data(self):
        return MemoryPointer(self.memory.ctypes.data)

    def __dlpack__(self):
        return self.memory

    def get(self):
        return self.memory.copy()

    def set(self, host):
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        self.memory[...] = host

    def astype(self, dtype, copy=True):
        memory = self.memory
        if memory.dtype == np.float32:  # CuPy compiles with flush-to-zero
            memory = np.where(np.abs(memory) < np.finfo(np.float32).tiny, 0, memory)
        return _wrap(memory.astype(dtype, copy=copy), self.memory)

    @property
    def T(self):
        return ndarray(self.memory.T)

    def __iadd__(self, other):
        self.memory += _unwrap(other)
        return self


for name in ["shape", "dtype", "ndim", "size", "itemsize", "strides", "flags", "nbytes"]:
    setattr(ndarray, name, property(operator.attrgetter(f"memory.{name}")))
for name in ["__len__", "__bool__", "__int__", "__float__"]:
    setattr(ndarray, name, lambda self, name=name: getattr(self.memory, name)())
for name in [
    *("copy", "reshape", "sort", "min", "max", "any", "all", "argmax", "sum"),
    *("__getitem__", "__invert__", "__sub__", "__mul__", "__lt__", "__gt__", "__ne__"),
    *("__setitem__", "__add__", "__neg__", "__truediv__", "__rtruediv__"),
]:
    setattr(ndarray, name, _on_device(getattr(np.ndarray, name)))


def _empty(shape, dtype, order="C"):
    array = np.empty(shape, dtype, order)
    array.ravel("K").view(np.uint8)[:] = 0xA5
    return array


def _asarray(array):
    if isinstance(array, ndarray):
        return array
    return _wrap(array)


cupy = ModuleType("cupy")
vars(cupy).update(
    {
        name: _on_device(getattr(np, name))
        for name in [
            *("arange", "zeros", "ones", "full", "flatnonzero", "cumsum"),
            *("isfinite", "floor", "log", "unique", "searchsorted", "bincount", "lexsort"),
            *("exp", "sort", "argsort", "tile", "concatenate", "stack"),
        ]
    },
    ndarray=ndarray,
    asarray=_asarray,
    from_dlpack=lambda array: ndarray(array.__dlpack__()),
    empty=_on_device(_empty),
    empty_like=lambda array: cupy.empty(array.shape, array.dtype),
    get_default_memory_pool=lambda: pool,
    cuda=SimpleNamespace(
        get_current_stream=Stream,
        Device=Device,
        Stream=Stream,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            getDevice=lambda: 0,
            getDeviceCount=lambda: 1,
            memGetInfo=lambda: (pool.capacity - pool.used_bytes(), pool.capacity),
        ),
    ),
)
