"""Whether a GPU is usable, which arrays lie on one, and the errors when it cannot serve."""

import functools
import importlib
from types import ModuleType
from typing import Any

import numpy as np

from gputree.spread import refuse_dask


class CudaUnavailableError(RuntimeError):
    """A GPU is needed, but there is none, or no package to drive it."""


class CudaMemoryError(MemoryError):
    """The job does not fit in the GPU's free memory."""


def is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def cuda_runtime() -> ModuleType:
    """`gputree.kernels.runtime`, once it is known to have a GPU."""
    if problem := cuda_problem():
        raise CudaUnavailableError(f'{problem} Or pass NumPy arrays and device="cpu".')
    return importlib.import_module("gputree.kernels.runtime")


@functools.cache
def cuda_problem() -> str | None:
    """Why no GPU is usable and what to do about it, or None when one is."""
    try:
        runtime = importlib.import_module("gputree.kernels.runtime")
    except ImportError as error:
        return (
            f"The CUDA packages are missing or broken ({error}). From gputree's folder, run "
            'pip install ".[cuda13]", or ".[cuda12]" if nvidia-smi shows CUDA 12. They need '
            "Python 3.14."
        )
    return runtime.missing_gpu()


def array_module(array: Any) -> ModuleType:
    return cuda_runtime().cupy if is_on_gpu(array) else np


def to_host(array: Any) -> Any:
    refuse_dask(array)
    return cuda_runtime().as_cupy(array).get() if is_on_gpu(array) else array


def move(array: Any, xp: ModuleType) -> Any:
    return to_host(array) if xp is np else xp.asarray(array)
