"""Steps that the threads of a block take together.

Every thread of the block must make the call, and each gets the result. Blocks are whole warps.
The reductions hold a barrier, so they also order the memory accesses around it.
"""

import numpy as np

from gputree.engine.choices import Choice, better
from gputree.engine.records import Rules
from gputree.kernels.launch import WARP, device_function
from gputree.kernels.runtime import cuda

ALL_LANES = 0xFFFFFFFF


@device_function
def thread_and_count() -> tuple[np.int64, np.int64]:
    return np.int64(cuda.threadIdx.x), np.int64(cuda.blockDim.x)


@device_function
def block_number() -> np.int64:
    return np.int64(cuda.blockIdx.x)


@device_function
def grid_thread() -> np.int64:
    thread, n_threads = thread_and_count()
    return block_number() * n_threads + thread


@device_function
def run_of(size: int, taker: int, n_takers: int) -> tuple[int, int]:
    """One taker's start and stop when range(size) is dealt out in contiguous runs."""
    length = (size + n_takers - 1) // n_takers
    return min(taker * length, size), min((taker + 1) * length, size)


@device_function
def block_max(value: float) -> float:
    by_warp = cuda.shared.array(WARP, np.float64)
    thread, n_threads = thread_and_count()
    for turn in range(5):
        value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, 1 << turn))
    if thread % WARP == 0:
        by_warp[thread // WARP] = value
    cuda.syncthreads()
    for warp in range(n_threads // WARP):
        value = max(value, by_warp[warp])
    cuda.syncthreads()
    return value


@device_function
def block_scan(value: int) -> tuple[int, int]:
    """The sum over the threads before this one, and over all."""
    by_warp = cuda.shared.array(WARP, np.int64)
    thread, n_threads = thread_and_count()
    running = value
    for turn in range(5):
        earlier = cuda.shfl_up_sync(ALL_LANES, running, 1 << turn)
        if thread % WARP >= 1 << turn:
            running += earlier
    if thread % WARP == WARP - 1:
        by_warp[thread // WARP] = running
    cuda.syncthreads()
    total = 0
    for warp in range(n_threads // WARP):
        total += by_warp[warp]
        if warp < thread // WARP:
            running += by_warp[warp]
    cuda.syncthreads()
    return running - value, total


@device_function
def block_best(rules: Rules, best: Choice) -> Choice:
    scores = cuda.shared.array(WARP, np.float64)
    gaps = cuda.shared.array(WARP, np.int64)
    codes = cuda.shared.array(WARP, np.int64)
    thread, n_threads = thread_and_count()
    for turn in range(5):
        other = Choice(
            cuda.shfl_xor_sync(ALL_LANES, best.score, 1 << turn),
            cuda.shfl_xor_sync(ALL_LANES, best.gap, 1 << turn),
            cuda.shfl_xor_sync(ALL_LANES, best.code, 1 << turn),
        )
        best = better(rules, best, other)
    if thread % WARP == 0:
        scores[thread // WARP], gaps[thread // WARP], codes[thread // WARP] = best
    cuda.syncthreads()
    for warp in range(n_threads // WARP):
        best = better(rules, best, Choice(scores[warp], gaps[warp], codes[warp]))
    cuda.syncthreads()
    return best
