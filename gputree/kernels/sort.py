"""The sorted lists of small nodes: a block merges one feature's values in shared memory."""

import numpy as np

from gputree.engine.arithmetic import LAST_INTEGER, at, ordered_bits, wide
from gputree.engine.records import Array
from gputree.engine.subtree import KEY_SHIFT, MISSING_KEY
from gputree.engine.table import Table, value_at
from gputree.kernels.block import block_number, thread_and_count
from gputree.kernels.launch import device_function, kernel, threads_for
from gputree.kernels.memory import Buffer
from gputree.kernels.runtime import cuda
from gputree.kernels.state import State

_ENTRY_BYTES = 12  # a key, and an index in each of two orders
_MISSING = LAST_INTEGER - 1  # so that one can be added to any key


def sort_lists(state: State, roots: Buffer, longest: int, offsets: Buffer, lists: Buffer) -> None:
    """Fill `lists[0, offsets[job] + rank, feature]`. Equal values keep their order."""
    arguments = state.table, state.entries.rows, roots, offsets, lists
    n_blocks, threads = len(roots) * lists.shape[2], threads_for(longest)
    _sort.launch(n_blocks, threads, *arguments, shared=_ENTRY_BYTES * longest)


@device_function
def _first_reaching(keys: Array, order: Array, start: int, stop: int, step: int, key: int) -> int:
    """The first place in a sorted run, which is shorter than two steps, with `key` or more."""
    place, stride = np.int32(start), np.int32(step)
    while stride:
        probe = np.int32(place + stride)
        if probe <= np.int32(stop) and keys[order[np.uint32(probe - 1)]] < key:
            place = probe
        stride = np.int32(stride >> 1)
    return wide(place)


@kernel
def _sort(table: Table, rows: Array, roots: Array, offsets: Array, lists: Array) -> None:
    """In each round, an entry finds its place by counting those before it in the next run."""
    thread, n_threads = thread_and_count()
    job, feature = divmod(block_number(), lists.shape[2])
    start, size = roots[job].start, roots[job].size
    keys, indices = cuda.shared.array(0, np.int64), cuda.shared.array(0, np.uint16)
    order, merged, run = indices[4 * size :], indices[5 * size :], 1
    for index in range(thread, size, n_threads):
        key = ordered_bits(value_at(table, rows[at(start + index)], feature))
        keys[at(index)], order[at(index)] = min(key, _MISSING), index
    cuda.syncthreads()
    while run < size:
        for place in range(thread, size, n_threads):
            index, other = order[at(place)], place & -run ^ run
            key = keys[index] + (other < place)  # it follows an earlier run's equal keys
            reached = _first_reaching(keys, order, other, min(other + run, size), run, key)
            merged[at((place & ~run) + reached - other)] = index
        cuda.syncthreads()
        order, merged, run = merged, order, 2 * run
    for place in range(thread, size, n_threads):
        index, rank = order[at(place)], place
        key = keys[index]
        if key == _MISSING:
            rank = MISSING_KEY
        elif place and keys[order[at(place - 1)]] == key:
            rank = _first_reaching(keys, order, 0, size, run >> 1, key)
        lists[0, at(offsets[job] + place), at(feature)] = rank << KEY_SHIFT | index
