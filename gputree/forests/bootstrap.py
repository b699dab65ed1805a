"""The rows that each tree of a forest draws."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gputree.engine.draws import drawn_row, hashed
from gputree.engine.fixed_point import whole_weights
from gputree.engine.records import Array
from gputree.jit import compiled


class Bootstrap(NamedTuple):
    n_rows: int
    n_draws: int
    cumulative: Array  # of the rows' weights as whole numbers; one unused element without weights

    def on(self, xp: ModuleType) -> "Bootstrap":
        return self._replace(cumulative=xp.asarray(self.cumulative))

    def counts(self, state: int, xp: ModuleType) -> Array:
        """How often the tree with this `random_state` draws each row."""
        counts, seed = xp.zeros(self.n_rows, np.int32), _seeds_of(state)[1]
        if xp is np:
            _count_draws(self.cumulative, seed, self.n_draws, counts)
        else:
            from gputree.kernels.bootstrap import count_draws

            count_draws.for_each(self.n_draws, self.cumulative, seed, counts)
        return counts


def make_bootstrap(n_rows: int, n_draws: int, weights: np.ndarray | None) -> Bootstrap:
    cumulative = np.zeros(1) if weights is None else np.cumsum(whole_weights(weights))
    return Bootstrap(n_rows, n_draws, cumulative)


def _seeds_of(state: int) -> np.ndarray:
    return hashed(np.full(2, state), np.arange(2))


def root_seed(state: int) -> int:
    return int(_seeds_of(state)[0])


@compiled
def _count_draws(cumulative: Array, seed: int, n_draws: int, counts: Array) -> None:
    for draw in range(n_draws):
        counts[drawn_row(cumulative, len(counts), seed, draw)] += 1
