"""A bootstrap's draws, a thread each."""

import numpy as np

from gputree.engine.draws import drawn_row
from gputree.engine.records import NONE, Array
from gputree.kernels.block import grid_thread
from gputree.kernels.launch import kernel
from gputree.kernels.runtime import cuda


@kernel
def count_draws(
    n_draws: int, cumulative: Array, stretches: Array, seed: int, counts: Array
) -> None:
    draw = grid_thread()
    if draw < n_draws:
        row = drawn_row(cumulative, stretches, len(counts), seed, draw)
        if row != NONE:
            cuda.atomic.add(counts, row, np.int32(1))
