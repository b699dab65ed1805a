"""The only importer of the CUDA packages. CuPy owns memory and the stream; Numba launches."""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numba import cuda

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
from gputree.jit import announce_compiling, cached

__all__ = ["cuda", "cupy"]

WARP = 32
BLOCK_THREADS = 256
MOST_THREADS = 512

# numba-cuda 0.30 looks up `np.row_stack` when it loads this module, and NumPy 2.5 has none.
_had_row_stack = hasattr(np, "row_stack")
vars(np).setdefault("row_stack", np.vstack)
try:
    importlib.import_module("numba.cuda.np.arrayobj")
finally:
    if not _had_row_stack:
        del vars(np)["row_stack"]

# A tree's first levels have few nodes, and so small grids: nothing that a user could change.
vars(importlib.import_module("numba.cuda.core.config"))["CUDA_LOW_OCCUPANCY_WARNINGS"] = 0


def missing_gpu() -> str | None:
    """Why no GPU can be used, or None when one can."""
    try:
        if cupy.cuda.runtime.getDeviceCount():
            return None
        reason = "the driver lists none"
    except cupy.cuda.runtime.CUDARuntimeError as error:
        reason = str(error)
    return f"No usable NVIDIA GPU was found ({reason}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."


def free_bytes() -> int:
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def as_cupy(array: Any) -> Any:
    """View another library's GPU array. DLPack makes our stream wait for that library's work."""
    if not isinstance(array, cupy.ndarray) and hasattr(array, "__dlpack__"):
        return cupy.from_dlpack(array)
    return cupy.asarray(array)


def view(
    array: Any, shape: tuple[int, ...] | None = None, dtype: Any = None, held: Any = None
) -> Any:
    """A CuPy array's memory as a contiguous kernel argument, which keeps it and `held` alive."""
    description = {
        "version": 3,
        "data": (array.data.ptr, False),
        "shape": array.shape if shape is None else shape,
        "typestr": array.dtype if dtype is None else dtype,  # Numba takes any dtype here
    }
    return cuda.from_cuda_array_interface(description, owner=(array, held), sync=False)


class Buffer:
    """GPU memory of any dtype, records included, which CuPy's own arrays cannot hold."""

    def __init__(self, shape: Any, dtype: Any, content: Any = None) -> None:
        self.shape = tuple(map(int, shape if isinstance(shape, tuple) else (shape,)))
        self.dtype = np.dtype(dtype)
        size = math.prod(self.shape) * self.dtype.itemsize
        self.bytes = cupy.empty(size, np.uint8) if content is None else content
        self.view = view(self.bytes, self.shape, self.dtype)

    def get(self) -> np.ndarray:
        """Wait for the stream, and copy to the host."""
        return self.bytes.get().view(self.dtype).reshape(self.shape)


def upload(array: np.ndarray) -> Buffer:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return Buffer(array.shape, array.dtype, cupy.asarray(content))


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
    return Columns(view(described.bytes, layout.shape, layout.dtype, held), is_double)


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
        starts, features, values = (view(_upload_array(array)) for array in arrays)
        return SparseRows(starts, features, values, is_double)
    if isinstance(X, np.ndarray):
        X = _upload_array(X)
    if not (steps := steps_of(X)):
        return upload_table(X.copy())
    row_step, column_step, reach = steps
    placeholders = Buffer(1, np.float32).view, Buffer(1, np.float64).view
    return matrix_of(view(X, (reach,)), row_step, column_step, *placeholders)


def upload_all(value: Any) -> Any:
    """Host arrays within nested tuples, as a kernel argument."""
    if isinstance(value, tuple):
        return type(value)(*map(upload_all, value))
    return upload(value).view if isinstance(value, np.ndarray) else value


def as_argument(value: Any) -> Any:
    """What Numba takes for `value`. Arguments that are used often should be converted once."""
    if isinstance(value, Buffer):
        return value.view
    if isinstance(value, cupy.ndarray):
        return view(value)
    if isinstance(value, tuple):
        return type(value)(*map(as_argument, value))
    return value


_stream_at = functools.lru_cache(maxsize=16)(
    lambda handle: cuda.external_stream(handle) if handle else 0
)


class Kernel:
    """A kernel with a one-dimensional grid, launched on CuPy's current stream."""

    def __init__(self, function: Callable[..., None], **options: Any) -> None:
        # There is nothing to link, and without link-time optimization the PTX is what runs.
        self.dispatcher = cached(functools.partial(cuda.jit, lto=False, **options), function)

    def launch(self, blocks: int, threads: int, *arguments: Any) -> None:
        stream = _stream_at(cupy.cuda.get_current_stream().ptr)
        self.dispatcher[int(blocks), int(threads), stream](*map(as_argument, arguments))
        if self.dispatcher.stats.cache_misses:  # then other kernels are still to come
            announce_compiling()

    def for_each(self, count: int, *arguments: Any) -> None:
        """Launch at least `count` threads. The kernel's first parameter takes the count."""
        self.launch(-(-count // BLOCK_THREADS), BLOCK_THREADS, int(count), *arguments)

    def per_block(self, blocks: int, *arguments: Any) -> None:
        self.launch(blocks, BLOCK_THREADS, *arguments)


def kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function)


def wide_kernel(function: Callable[..., None]) -> Kernel:
    """A kernel whose registers are rationed so that a block of `MOST_THREADS` can run."""
    return Kernel(function, launch_bounds=(MOST_THREADS, 1))


def device_function(function: Callable[..., Any]) -> Any:
    return cuda.jit(device=True, forceinline=True)(function)


def threads_for(count: int) -> int:
    """The smallest block of whole warps with a thread for each of `count`, up to the usual size."""
    return min(BLOCK_THREADS, -(-count // WARP) * WARP)
