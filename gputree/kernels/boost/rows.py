"""Rows on their way from the root to the leaves.

A node's rows lie in `rows[depth & 1]`, in any order, since they are only ever summed as integers.
"""

import numpy as np

from gputree.engine.arithmetic import at, wide
from gputree.engine.boost.gains import goes_left
from gputree.engine.boost.losses import is_drawn
from gputree.engine.boost.records import PINBALL, Grown, Rules, Sample
from gputree.engine.records import NONE, Array
from gputree.kernels import launch
from gputree.kernels.block import (
    ALL_LANES,
    block_number,
    block_scan,
    grid_thread,
    thread_and_count,
)
from gputree.kernels.boost.parts import Parts, cut_into_parts, locate
from gputree.kernels.launch import WARP, kernel
from gputree.kernels.memory import Buffer, upload, upload_all, zeros
from gputree.kernels.runtime import cuda, cupy

THREAD_ROWS = 16


def drawn_rows(rules: Rules, sample: Sample, seed: int) -> Array:
    marks = cupy.empty(len(sample.targets), np.bool_)
    _mark_drawn.for_each(len(marks), rules, sample, seed, marks)
    return cupy.flatnonzero(marks).astype(np.int32)


@kernel
def _mark_drawn(count: int, rules: Rules, sample: Sample, seed: int, marks: Array) -> None:
    if grid_thread() < count:
        marks[grid_thread()] = is_drawn(rules, sample, seed, grid_thread())


def partition(columns: Array, rows: Array, nodes: np.ndarray, cuts: np.ndarray) -> Buffer:
    """`columns` are `codes[feature, row]`. Returns `sizes[node, branch]`, still on the device."""
    parts, n_parts = cut_into_parts(nodes, THREAD_ROWS * launch.BLOCK_THREADS)
    cursors = zeros((len(nodes), 2), np.int64)
    _partition.per_block(n_parts, columns, rows, parts, upload(cuts), cursors)
    return cursors


@kernel
def _partition(columns: Array, rows: Array, parts: Parts, cuts: Array, cursors: Array) -> None:
    """The block claims room at both ends of its node, and each warp fills it from a run of rows."""
    claimed = cuda.shared.array(2, np.int64)
    thread, n_threads = thread_and_count()
    (warp, lane), (index, start, stop) = divmod(thread, WARP), locate(parts, block_number())
    node, cut, n_turns = parts.nodes[index], cuts[index], (stop - start - 1) // n_threads + 1
    codes, own, target = columns[cut.feature], rows[node.depth & 1], rows[~node.depth & 1]
    first, lefts = start + warp * n_turns * WARP, 0  # a bit for each of the thread's rows
    for turn in range(n_turns):
        position = first + turn * WARP + lane
        if position < stop:
            lefts |= goes_left(cut, wide(codes[at(own[at(position)])])) << turn
    earlier, n_left = block_scan(wide(cuda.popc(lefts)))
    earlier, n_right = cuda.shfl_sync(ALL_LANES, earlier, 0), stop - start - n_left
    if thread < 2:
        claimed[thread] = cuda.atomic.add(cursors, (index, thread), n_right if thread else n_left)
    cuda.syncthreads()
    left = node.start + claimed[0] + earlier
    right = node.start + node.size - claimed[1] - n_right + first - start - earlier
    for turn in range(n_turns):
        votes = wide(cuda.ballot_sync(ALL_LANES, lefts >> turn & 1 != 0)) & ALL_LANES
        rank = cuda.popc(votes & (1 << lane) - 1)
        position = first + turn * WARP + lane
        if position < stop:
            place = left + rank if votes >> lane & 1 else right + lane - rank
            target[at(place)] = own[at(position)]
        left, right = left + cuda.popc(votes), right + WARP - cuda.popc(votes)


def reach_leaves(
    rules: Rules, sample: Sample, codes: Buffer, tree: Grown, label: int, seed: int
) -> None:
    """Add each leaf's amount to its rows' predictions or, if that is still to be found, note it."""
    _reach_leaves.for_each(codes.shape[0], rules, sample, codes, upload_all(tree), label, seed)


@kernel
def _reach_leaves(
    count: int, rules: Rules, sample: Sample, codes: Array, tree: Grown, label: int, seed: int
) -> None:
    row, number = grid_thread(), 0
    if row >= count:
        return
    while tree.nodes[number].children != NONE:
        cut = tree.cuts[number]
        number = tree.nodes[number].children + 1 - goes_left(cut, wide(codes[row, cut.feature]))
    if rules.loss == PINBALL:
        sample.leaves[row] = (
            number if is_drawn(rules, sample, seed, row) else number + len(tree.nodes)
        )
    else:
        sample.raws[label, row] += tree.amounts[number]
