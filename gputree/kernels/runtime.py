"""The only importer of the CUDA packages. CuPy owns memory and the stream; Numba compiles."""

import importlib
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver
from numba import cuda

__all__ = ["cuda", "cupy", "driver"]

# numba-cuda 0.30 looks up `np.row_stack` when it loads this module, and NumPy 2.5 has none.
_had_row_stack = hasattr(np, "row_stack")
vars(np).setdefault("row_stack", np.vstack)
try:
    importlib.import_module("numba.cuda.np.arrayobj")
finally:
    if not _had_row_stack:
        del vars(np)["row_stack"]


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


def shared_bytes() -> int:
    """The most shared memory that a block can ask for: 48 KB on any GPU, 227 KB on an H100."""
    return cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]


def wait() -> None:
    cupy.cuda.get_current_stream().synchronize()


def as_cupy(array: Any) -> Any:
    """View another library's GPU array. DLPack makes our stream wait for that library's work."""
    if not isinstance(array, cupy.ndarray) and hasattr(array, "__dlpack__"):
        return cupy.from_dlpack(array)
    return cupy.asarray(array)
