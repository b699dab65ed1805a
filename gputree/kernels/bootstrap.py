"""A bootstrap's draws, a thread each."""

import numpy as np

from gputree.engine.draws import drawn_row
from gputree.engine.records import Array
from gputree.kernels.block import grid_thread
from gputree.kernels.runtime import cuda, kernel


@kernel
def count_draws(n_draws: int, cumulative: Array, seed: int, counts: Array) -> None:
    draw = grid_thread()
    if draw < n_draws:
        cuda.atomic.add(counts, drawn_row(cumulative, len(counts), seed, draw), np.int32(1))
