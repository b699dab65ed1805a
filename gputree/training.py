"""Where a job of one or more trees runs: the choice of device and backend."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gputree.backend import Backend, Place
from gputree.cpu.backend import CpuBackend
from gputree.cpu.presorted import PresortedBackend
from gputree.devices import CudaMemoryError, cuda_problem, cuda_runtime, is_on_gpu, to_host
from gputree.engine.records import ABSOLUTE_ERROR, Entries, Rules
from gputree.grow import Growth, grow_trees, grower
from gputree.spread import each, is_spread, kept
from gputree.tree import Tree
from gputree.workers import Workers, thread_count

# In a smaller host table, launches and copying cost more than the CPU's whole fit. This is an
# estimate: it has not been measured on a GPU.
AUTO_CELLS_PER_THREAD = 6_000_000

# A sparse table with more columns than this, and fewer values than one cell in so many, is searched
# without bins. That shapes the tree.
WIDE_FEATURES = 1000
WIDE_CELLS_PER_VALUE = 10


class Trainer(NamedTuple):
    """Grows trees on one table, on one device."""

    backend: Backend
    xp: ModuleType
    X: Any
    workers: Workers

    def grow(self, entries: Entries, rules: Rules, growth: Growth) -> list[Tree]:
        self.backend.start(entries, rules)
        return grow_trees(self.backend, rules, growth, self.X, self.workers)


def _is_mostly_zeros(X: Any) -> bool:
    return sparse.issparse(X) and X.nnz * WIDE_CELLS_PER_VALUE < X.shape[0] * X.shape[1]


def _why_presorted(X: Any, criterion: int) -> str | None:
    if criterion == ABSOLUTE_ERROR:
        return 'criterion="absolute_error"'
    if X.shape[1] > WIDE_FEATURES and _is_mostly_zeros(X):
        return (
            f"A sparse table of {X.shape[1]:,} columns (over {WIDE_FEATURES:,}, and mostly zeros)"
        )
    return None


def train[Result](
    job: Callable[[Trainer], Result],
    X: Any,
    criterion: int,
    n_trees: int,
    device: str,
    n_jobs: int | None,
) -> tuple[Result, str]:
    """Run a job that grows `n_trees`. Returns its result, and the device that it ran on."""
    presorted = _why_presorted(X, criterion)
    if presorted and device == "cuda":
        raise ValueError(f'{presorted} trains only on the CPU. Use device="auto" or "cpu".')

    def with_backend(place: Place) -> Result:
        if is_spread(X):
            from gputree.cluster.backend import ClusterBackend

            return job(Trainer(ClusterBackend(place), *place))
        if place.xp is not np:
            from gputree.kernels.backend import CudaBackend

            return job(Trainer(CudaBackend(place.X, n_trees), *place))
        # Both backends search a small table exactly, so there the choice changes only the time.
        is_small = X.shape[0] <= grower.EXACT_TABLE_ROWS
        kind = PresortedBackend if presorted or (is_small and _is_mostly_zeros(X)) else CpuBackend
        return job(Trainer(kind(place.X, n_trees, place.workers), *place))

    return run_on_device(with_backend, X, n_trees, "cpu" if presorted else device, n_jobs)


def run_on_device[Result](
    job: Callable[[Place], Result], X: Any, load: float, device: str, n_jobs: int | None
) -> tuple[Result, str]:
    """`load` is the job's work, in single trees. Also returns the device that it ran on."""
    with Workers(thread_count(n_jobs)) as workers:
        if is_spread(X):
            return _run_on_cluster(job, X, load, device, workers)
        if (xp := _module_for(X, load, device, workers)) is not np:
            try:
                return _run_on_gpu(job, Place(xp, X, workers)), "cuda"
            except CudaMemoryError:
                if device == "cuda":
                    raise
                workers.stop[0][0] = 0
        return job(Place(np, to_host(X), workers)), "cpu"


def _module_for(X: Any, load: float, device: str, workers: Workers) -> ModuleType:
    is_large = X.shape[0] * X.shape[1] * load >= AUTO_CELLS_PER_THREAD * workers.n_threads
    suits_gpu = is_on_gpu(X) or is_large
    takes_gpu = device == "cuda" or (device == "auto" and suits_gpu and not cuda_problem())
    return cuda_runtime().cupy if takes_gpu else np


def _is_cupy(xp: ModuleType) -> bool:
    return xp is not np


def _run_on_cluster[Result](
    job: Callable[[Place], Result], X: Any, load: float, device: str, workers: Workers
) -> tuple[Result, str]:
    """Each worker picks its own device."""
    xp = kept(_module_for, X, load, device, X.crew.threads)
    if any(each(_is_cupy, xp)):
        try:
            return _run_on_gpu(job, Place(xp, X, workers)), "cuda"
        except CudaMemoryError:
            if device == "cuda":
                raise
        xp = kept(_module_for, X, load, "cpu", X.crew.threads)
    return job(Place(xp, X, workers)), "cpu"


def _run_on_gpu[Result](job: Callable[[Place], Result], place: Place) -> Result:
    try:
        return job(place)
    except MemoryError as error:  # CuPy's sorts raise the plain kind
        reason = str(error)
    # Raised out here, so that no traceback keeps the failed fit's arrays alive.
    n_rows, n_features = place.X.shape
    raise CudaMemoryError(
        f"A table of {n_rows:,} × {n_features:,} does not fit in the GPU's free memory "
        f'({reason}). Free some, pass float32, or use device="cpu".'
    )
