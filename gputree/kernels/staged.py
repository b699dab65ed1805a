"""Many small trees over a narrow float32 table, with the rows and each tree in shared memory.

There a node is a *step*: its threshold as a float32 in the high half, and in the low half

    right child << 9 | missing values go left << 8 | feature, or _LEAF
"""

import numpy as np

from gputree.engine.arithmetic import at, wide
from gputree.engine.records import Array, Record
from gputree.engine.routing import Ensemble, add_leaf
from gputree.engine.table import Table, value_at
from gputree.kernels.block import grid_thread, thread_and_count
from gputree.kernels.launch import MOST_THREADS, device_function, wide_kernel
from gputree.kernels.memory import upload_all
from gputree.kernels.runtime import cuda, shared_bytes

THREADS = MOST_THREADS
FEWEST_TREES = 4
_LEAF = 0xFF
_MISSING_LEFT = 1 << 8


def add_up_staged(ensemble: Ensemble, table: Table, n_features: int, sums: Array) -> bool:
    """As `predict.add_up`. Returns whether the job suited it."""
    sizes = np.diff(ensemble.roots)
    if len(sizes) < FEWEST_TREES or ensemble.subsets or table.is_double or n_features > _LEAF:
        return False
    most_nodes = int(sizes.max())
    for threads in (THREADS, THREADS // 2):
        if (shared := 16 * most_nodes + 4 * n_features * threads) <= shared_bytes():
            arguments = table, n_features, upload_all(ensemble), most_nodes, sums
            _add_up.launch(-(-len(sums) // threads), threads, *arguments, shared=shared)
            return True
    return False


@device_function
def _step_of(route: Record, missing_left: int) -> int:
    """A float32 is at most a threshold just if it is at most the float32 below that."""
    rounded = np.float32(route.threshold)
    bits = wide(np.float32(rounded).view(np.int32))
    if rounded > route.threshold:
        bits += 1 if bits < 0 else -1
    if route.feature < 0:
        return _LEAF
    return bits << 32 | wide(route.right) << 9 | missing_left * _MISSING_LEFT | route.feature


@wide_kernel
def _add_up(
    table: Table, n_features: int, ensemble: Ensemble, most_nodes: int, sums: Array
) -> None:
    steps = cuda.shared.array(0, np.int64)
    amounts = cuda.shared.array(0, np.float64)[most_nodes:]
    values = cuda.shared.array(0, np.float32)[4 * most_nodes :]  # [feature, thread]
    thread, n_threads = thread_and_count()
    row, has_row = min(grid_thread(), len(sums) - 1), grid_thread() < len(sums)
    for feature in range(n_features):
        values[at(feature * n_threads + thread)] = value_at(table, row, feature)
    is_single = sums.shape[1] == 1
    total = sums[row, 0] if has_row else 0.0
    for tree in range(len(ensemble.roots) - 1):
        root = ensemble.roots[tree]
        for place in range(root + thread, ensemble.roots[tree + 1], n_threads):
            route, own = ensemble.routes[at(place)], at(place - root)
            steps[own] = _step_of(route, wide(ensemble.missing_left[at(place)]))
            amounts[own] = route.threshold
        cuda.syncthreads()
        node, step = np.uint32(0), steps[0]
        while step & _LEAF != _LEAF:
            value = values[np.uint32((step & _LEAF) * n_threads + thread)]
            threshold = np.int32(step >> 32).view(np.float32)
            is_left = (value <= threshold) | ((value != value) & (step & _MISSING_LEFT != 0))
            node = np.uint32(node + 1) if is_left else np.uint32(np.uint32(step) >> 9)
            step = steps[node]
        if is_single:
            total += amounts[node]
        elif has_row:
            add_leaf(ensemble, ensemble.routes[root + node], sums, row)
        cuda.syncthreads()
    if is_single and has_row:
        sums[row, 0] = total
