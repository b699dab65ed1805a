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

# In a smaller host table, launches and copying cost more than the CPU's whole fit. This is an
# estimate: it has not been measured on a GPU.
AUTO_CELLS_PER_THREAD = 6_000_000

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
    n_threads = thread_count(n_jobs)
    suits_gpu = is_on_gpu(X) or X.size >= AUTO_CELLS_PER_THREAD * n_threads
    if device == "cuda" or (device == "auto" and suits_gpu and not cuda_problem()):
        try:
            return _fit_on_gpu(X, prepare), "cuda"
        except CudaMemoryError:
            if device == "cuda":
                raise
    entries, rules, growth = prepare(np)
    with Workers(n_threads) as workers:
        return grow_tree(CpuBackend(to_host(X), entries, rules, workers), rules, growth), "cpu"


def _fit_on_gpu(X: Array, prepare: Prepare) -> Tree:
    cupy = cuda_runtime().cupy
    from gputree.kernels.backend import CudaBackend

    def grow(entries: Entries, rules: Rules, growth: Growth) -> Tree:
        return grow_tree(CudaBackend(X, entries, rules), rules, growth)

    try:
        return grow(*prepare(cupy))
    except MemoryError as error:  # CuPy's sorts raise the plain kind
        reason = str(error)
    # Raised out here, so that no traceback keeps the failed fit's arrays alive.
    raise CudaMemoryError(
        f"A table of {X.shape[0]:,} × {X.shape[1]:,} does not fit in the GPU's free memory "
        f'({reason}). Free some, pass float32, or use device="cpu".'
    )
