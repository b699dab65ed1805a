"""A stand-in for the CUDA driver. It reads a launch's parameters as Numba's kernels would."""

import ctypes
import itertools
import threading
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from tests.emulator import arrays, scheduler
from tests.emulator.scheduler import KernelFault

CUfunction_attribute = SimpleNamespace(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=8)
_SUCCESS = (0,)
_one_grid_at_a_time = threading.Lock()
_loaded = []

launch_counts = Counter()  # by kernel
signatures = {}  # (module, kernel, Numba's types) -> the arguments, with ArrayShapes for arrays


class ArrayShape(NamedTuple):
    shape: tuple
    dtype: np.dtype


def map_arrays(convert, value, kind):
    """`value`, with each `kind` inside its nested tuples converted."""
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map_arrays(convert, v, kind) for v in value)
    return value


def load(function, kinds, entry):
    """Returns the kernel's handle."""
    name = function.__module__, function.__name__
    with _one_grid_at_a_time:
        _loaded.append(SimpleNamespace(name=name, kinds=kinds, entry=entry, most_shared=48 << 10))
        return len(_loaded) - 1


def _at(address, size):
    return (ctypes.c_char * size).from_address(address)


def _read(kind, parameters):
    if isinstance(kind, types.BaseTuple):
        members = [_read(member, parameters) for member in kind]
        return kind.instance_class(*members) if hasattr(kind, "fields") else tuple(members)
    if not isinstance(kind, types.Array):
        return np.frombuffer(_at(next(parameters), 8), as_dtype(kind))[0]
    words = [int(_read(types.int64, parameters)) for _ in range(5 + 2 * kind.ndim)]
    (_, _, count, size, address), shape = words[:5], words[5 : 5 + kind.ndim]
    if not count:
        raise KernelFault("a kernel was given an empty array, whose pointer is null")
    if not arrays.pool.holds(address, count * size):
        raise KernelFault("an array does not lie within memory that is allocated")
    array = np.frombuffer(_at(address, count * size), as_dtype(kind.dtype)).reshape(shape)
    assert list(array.strides) == words[5 + kind.ndim :]
    return array


def cuKernelSetAttribute(_attribute, size, handle, _device):
    _loaded[handle].most_shared = size
    return _SUCCESS


def cuLaunchKernel(handle, n_blocks, _y, _z, n_threads, _ty, _tz, shared, _stream, address, _extra):
    kernel = _loaded[handle]
    if shared > kernel.most_shared:
        raise KernelFault(f"{shared} bytes of shared memory were not allowed")
    pointers = (ctypes.c_int64.from_address(place).value for place in itertools.count(address, 8))
    arguments = tuple(_read(kind, pointers) for kind in kernel.kinds)
    launch_counts[kernel.name] += 1
    if (key := (*kernel.name, str(kernel.kinds))) not in signatures:
        signatures[key] = map_arrays(lambda a: ArrayShape(a.shape, a.dtype), arguments, np.ndarray)
    with _one_grid_at_a_time:
        scheduler.run_grid(kernel.entry, arguments, n_blocks, n_threads, shared)
    return _SUCCESS
