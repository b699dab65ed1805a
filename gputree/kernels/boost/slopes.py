"""Slopes and losses of all rows, a run of them to each block."""

import numpy as np

from gputree.engine.arithmetic import from_bits
from gputree.engine.boost.losses import (
    slopes_of,
    sum_terms,
    write_norms,
)
from gputree.engine.boost.records import Rules, Sample
from gputree.engine.records import Array
from gputree.kernels.block import block_max, block_number, block_scan, grid_thread, thread_and_count
from gputree.kernels.launch import device_function, kernel
from gputree.kernels.memory import zeros
from gputree.kernels.runtime import cuda

BLOCK_ROWS = 4096


def fill_slopes(
    rules: Rules, sample: Sample, label: int, factors: list[float], slopes: Array
) -> list[int]:
    """Returns the `magnitude_bits` of the largest gradient and hessian."""
    largest = zeros(2, np.float64)
    _fill.per_block(-(-len(slopes) // BLOCK_ROWS), rules, sample, label, *factors, slopes, largest)
    return largest.get().view(np.int64).tolist()


def sum_losses(rules: Rules, sample: Sample, factor: float, limit: float) -> tuple[int, int, int]:
    largest, sums = zeros(1, np.float64), zeros(2, np.int64)
    _sum.per_block(
        -(-len(sample.targets) // BLOCK_ROWS), rules, sample, factor, limit, largest, sums
    )
    training, held_out = sums.get().tolist()
    return largest.get().view(np.int64).item(), training, held_out


@device_function
def _own_rows(sample: Sample) -> tuple[int, int, int]:
    thread, n_threads = thread_and_count()
    start = block_number() * BLOCK_ROWS
    return start + thread, min(start + BLOCK_ROWS, len(sample.targets)), n_threads


@device_function
def _raise_to(largest: Array, index: int, bits: int) -> None:
    own = block_max(from_bits(bits))
    if cuda.threadIdx.x == 0:
        cuda.atomic.max(largest, index, own)


@kernel
def _fill(
    rules: Rules,
    sample: Sample,
    label: int,
    gradient_factor: float,
    hessian_factor: float,
    slopes: Array,
    largest: Array,
) -> None:
    (start, stop, step), factors = _own_rows(sample), (gradient_factor, hessian_factor)
    steepest = sharpest = 0
    for row in range(start, stop, step):
        slopes[row], gradient, hessian = slopes_of(rules.loss, rules, sample, label, row, factors)
        steepest, sharpest = max(steepest, gradient), max(sharpest, hessian)
    for index in range(2):
        _raise_to(largest, index, sharpest if index else steepest)


@kernel
def _sum(
    rules: Rules, sample: Sample, factor: float, limit: float, largest: Array, sums: Array
) -> None:
    bits, training, held_out = sum_terms(
        rules.loss, rules, sample, _own_rows(sample), factor, limit
    )
    _raise_to(largest, 0, bits)
    for index in range(2):
        total = block_scan(held_out if index else training)[1]
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(sums, index, total)


@kernel
def normalize(count: int, sample: Sample, sums: Array) -> None:
    row = grid_thread()
    if row < count:
        write_norms(sample, row, row + 1, sums[row:])
