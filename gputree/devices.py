"""Where a job runs: the choice between the CPU and a GPU, and the errors when a GPU cannot."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gputree.cpu.backend import CpuBackend
from gputree.cpu.workers import Workers, thread_count
from gputree.engine.records import Array, Entries, Rules
from gputree.grow import Growth, grow_tree
from gputree.tree import Tree

# Below these many cells, launches and copying cost more than the CPU's whole fit. They are
# estimates, and have not been measured on a GPU.
AUTO_HOST_CELLS = 20_000_000
AUTO_DEVICE_CELLS = 1_000_000


# Makes a fit's entries with the given array module, and its settings.
Prepare = Callable[[ModuleType], tuple[Entries, Rules, Growth]]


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
            'pip install ".[cuda13]", or ".[cuda12]" if nvidia-smi shows CUDA 12.'
        )
    return runtime.missing_gpu()


def array_module(array: Any) -> ModuleType:
    return cuda_runtime().cupy if is_on_gpu(array) else np


def to_host(array: Any) -> Any:
    return cuda_runtime().as_cupy(array).get() if is_on_gpu(array) else array


def fit_tree(
    X: Array,
    prepare: Prepare,
    device: str,
    n_jobs: int | None,
) -> tuple[Tree, str]:
    """Grow a tree. Returns it, and the device that grew it."""
    if device == "cuda" or (device == "auto" and _is_gpu_faster(X) and not cuda_problem()):
        try:
            return _fit_on_gpu(X, prepare), "cuda"
        except CudaMemoryError:
            if device == "cuda":
                raise
    entries, rules, growth = prepare(np)
    with Workers(thread_count(n_jobs)) as workers:
        return grow_tree(CpuBackend(to_host(X), entries, rules, workers), rules, growth), "cpu"


def _is_gpu_faster(X: Array) -> bool:
    return X.size >= (AUTO_DEVICE_CELLS if is_on_gpu(X) else AUTO_HOST_CELLS)


def _fit_on_gpu(X: Array, prepare: Prepare) -> Tree:
    cupy = cuda_runtime().cupy
    from gputree.kernels.backend import CudaBackend

    def grow(entries: Entries, rules: Rules, growth: Growth) -> Tree:
        return grow_tree(CudaBackend(X, entries, rules), rules, growth)

    try:
        return grow(*prepare(cupy))
    except cupy.cuda.memory.OutOfMemoryError as error:
        reason = str(error)
    # Raised out here, so that no traceback keeps the failed fit's arrays alive.
    raise CudaMemoryError(
        f"A table of {X.shape[0]:,} × {X.shape[1]:,} does not fit in the GPU's free memory "
        f'({reason}). Free some, pass float32, or use device="cpu".'
    )
