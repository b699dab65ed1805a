"""Rows on their way from the root to the leaves.

A node's rows lie in `rows[depth & 1]`, in any order, since they are only ever summed as integers.
"""

import numpy as np

from gputree.engine.arithmetic import wide
from gputree.engine.boost.gains import goes_left
from gputree.engine.boost.losses import is_drawn
from gputree.engine.boost.records import PINBALL, Grown, Rules, Sample
from gputree.engine.pieces import cut_into_pieces
from gputree.engine.records import NONE, Array
from gputree.kernels.block import ALL_LANES, block_number, grid_thread, run_of, thread_and_count
from gputree.kernels.runtime import (
    WARP,
    Buffer,
    cuda,
    cupy,
    device_function,
    kernel,
    upload,
    upload_all,
)

PART_ROWS = 4096


def drawn_rows(rules: Rules, sample: Sample, seed: int) -> Array:
    marks = cupy.empty(len(sample.targets), np.bool_)
    _mark_drawn.for_each(len(marks), rules, sample, seed, marks)
    return cupy.flatnonzero(marks).astype(np.int32)


@kernel
def _mark_drawn(count: int, rules: Rules, sample: Sample, seed: int, marks: Array) -> None:
    if grid_thread() < count:
        marks[grid_thread()] = is_drawn(rules, sample, seed, grid_thread())


def partition(codes: Buffer, rows: Array, nodes: np.ndarray, cuts: np.ndarray) -> Array:
    """Returns `sizes[node, branch]`, still on the device."""
    pieces, cursors = cut_into_pieces(nodes, PART_ROWS), cupy.zeros((len(nodes), 2), np.int64)
    _partition.per_block(
        len(pieces), codes, rows, upload(nodes), upload(cuts), upload(pieces), cursors
    )
    return cursors


@device_function
def _left_votes(codes: Array, rows: Array, cut: Array, index: int) -> int:
    is_left = index < len(rows) and goes_left(cut, wide(codes[rows[index], cut.feature])) != 0
    return wide(cuda.ballot_sync(ALL_LANES, is_left)) & ALL_LANES


@kernel
def _partition(
    codes: Array, rows: Array, nodes: Array, cuts: Array, pieces: Array, cursors: Array
) -> None:
    """Each warp counts a run of the piece, claims room at both ends of its node, and fills it."""
    thread, n_threads = thread_and_count()
    (warp, lane), piece = divmod(thread, WARP), pieces[block_number()]
    node, cut = nodes[piece.node], cuts[piece.node]
    start, stop = run_of(piece.stop - piece.start, warp, n_threads // WARP)
    own, target = (
        rows[node.depth & 1, piece.start + start : piece.start + stop],
        rows[~node.depth & 1],
    )
    n_left = claimed = 0
    for first in range(0, len(own), WARP):
        n_left += cuda.popc(_left_votes(codes, own, cut, first + lane))
    if lane < 2:
        claimed = cuda.atomic.add(
            cursors, (piece.node, lane), len(own) - n_left if lane else n_left
        )
    left = node.start + cuda.shfl_sync(ALL_LANES, claimed, 0)
    right = node.start + node.size - (len(own) - n_left) - cuda.shfl_sync(ALL_LANES, claimed, 1)
    for first in range(0, len(own), WARP):
        votes = _left_votes(codes, own, cut, first + lane)
        rank = cuda.popc(votes & (1 << lane) - 1)
        if first + lane < len(own):
            target[left + rank if votes >> lane & 1 else right + lane - rank] = own[first + lane]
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
