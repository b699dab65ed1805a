"""Kernels. Numba compiles them, and the driver is called directly to launch them.

Numba's own launch types every field of every tuple each time, which takes longer than most of
these kernels run.
"""

import functools
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any, cast

import numba
import numpy as np

from gputree.jit import announce_compiling, cached
from gputree.kernels.memory import Buffer
from gputree.kernels.runtime import cuda, cupy, driver, shared_bytes

WARP = 32
BLOCK_THREADS = 256
MOST_THREADS = 512
USUAL_SHARED_BYTES = 48 << 10  # which every GPU has


def flatten(values: Sequence[Any], kinds: list[Any], words: list[Any]) -> None:
    """List what decides the types of some arguments, and their eight-byte parameters."""
    for value in values:
        kind = type(value)
        if kind is int or kind is float:
            words.append(value)
        elif kind is Buffer or isinstance(value, cupy.ndarray):
            own = value if kind is Buffer else Buffer(value.shape, value.dtype, value)
            kinds.append(own.dtype)
            kinds.append(len(own.shape))
            words += own.words
        elif isinstance(value, tuple):
            flatten(value, kinds, words)
        else:
            words.append(value)
        kinds.append(kind)


def host_example(value: Any) -> Any:
    """A value to which Numba gives the type that a kernel's parameter should have."""
    if isinstance(value, Buffer | cupy.ndarray):
        return np.empty((1,) * len(value.shape), value.dtype)
    if isinstance(value, tuple):
        return type(value)(*map(host_example, value))
    if not isinstance(value, int | float | np.number):
        raise TypeError(f"A kernel cannot take a {type(value).__name__}.")
    return _scalar_type(value)(0)


def _scalar_type(word: Any) -> Any:
    if isinstance(word, float | np.floating):
        return np.float64
    return np.uint64 if isinstance(word, np.uint64) else np.int64


def _check(result: tuple) -> None:
    if result[0]:
        kind = MemoryError if result[0].name == "CUDA_ERROR_OUT_OF_MEMORY" else RuntimeError
        raise kind(f"A kernel could not be launched: {result[0].name}.")


class _Loaded:
    """A kernel for one signature and one device, with room for one thread's parameters."""

    def __init__(self, compiled: Any, words: list[Any]) -> None:
        self.function = compiled.library.get_cufunc()  # which also gives the thread a context
        self.handle, self.allows_most = int(self.function.handle), False
        self.layout = struct.Struct("".join(np.dtype(_scalar_type(word)).char for word in words))
        self.parameters = np.empty(len(words), np.int64)
        self.pointers = self.parameters.ctypes.data + 8 * np.arange(len(words))
        self.address = self.pointers.ctypes.data

    def allow_most_shared(self, device: int) -> None:
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _check(driver.cuKernelSetAttribute(limit, shared_bytes(), self.handle, device))
        self.allows_most = True


class Kernel:
    """A kernel with a one-dimensional grid, launched on CuPy's current stream."""

    def __init__(self, function: Callable[..., None], **options: Any) -> None:
        # There is nothing to link, and without link-time optimization the PTX is what runs.
        self.dispatcher = cached(functools.partial(cuda.jit, lto=False, **options), function)
        self._by_thread = threading.local()

    def launch(self, blocks: int, threads: int, *arguments: Any, shared: int = 0) -> None:
        """`shared` is the bytes in `cuda.shared.array(0, ...)`."""
        device, known = cupy.cuda.runtime.getDevice(), cast(dict, vars(self._by_thread))
        kinds, words = [device], list[Any]()
        flatten(arguments, kinds, words)
        if (loaded := known.get(key := tuple(kinds))) is None:
            loaded = known[key] = _Loaded(self._compiled(arguments), words)
        if shared > USUAL_SHARED_BYTES and not loaded.allows_most:
            loaded.allow_most_shared(device)
        loaded.layout.pack_into(loaded.parameters, 0, *words)
        grid, stream = (int(blocks), 1, 1, int(threads), 1, 1), cupy.cuda.get_current_stream().ptr
        _check(driver.cuLaunchKernel(loaded.handle, *grid, shared, stream, loaded.address, 0))

    def _compiled(self, arguments: tuple) -> Any:
        compiled = self.dispatcher.compile(tuple(map(numba.typeof, map(host_example, arguments))))
        if self.dispatcher.stats.cache_misses:  # then other kernels are still to come
            announce_compiling()
        return compiled

    def for_each(self, count: int, *arguments: Any) -> None:
        """Launch at least `count` threads. The kernel's first parameter takes the count."""
        self.launch(-(-count // BLOCK_THREADS), BLOCK_THREADS, int(count), *arguments)

    def per_block(self, blocks: int, *arguments: Any) -> None:
        self.launch(blocks, BLOCK_THREADS, *arguments)


def kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function)


def wide_kernel(function: Callable[..., None]) -> Kernel:
    """A kernel whose registers are rationed so that two blocks of `MOST_THREADS` run at once."""
    return Kernel(function, launch_bounds=(MOST_THREADS, 2))


def device_function(function: Callable[..., Any]) -> Any:
    return cuda.jit(device=True, forceinline=True)(function)


def threads_for(count: int) -> int:
    """The smallest block of whole warps with a thread for each of `count`, up to the usual size."""
    return min(BLOCK_THREADS, -(-count // WARP) * WARP)
