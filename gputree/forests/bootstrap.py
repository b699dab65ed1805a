"""The rows that each tree of a forest draws."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.draws import drawn_row, hashed
from gputree.engine.records import NONE, Array
from gputree.jit import compiled
from gputree.spread import block_sums, blocks_of, each, is_spread, kept, stretches_of
from gputree.sums import whole_weights


class Urn(NamedTuple):
    """The rows of one machine or one worker, ready for draws on its device."""

    n_rows: int
    n_draws: int
    cumulative: Array
    stretches: Array
    xp: ModuleType

    def counts(self, state: int) -> Array:
        """How often the tree with this `random_state` draws each row."""
        counts, seed = self.xp.zeros(self.n_rows, np.int32), _seeds_of(state)[1]
        arguments = self.n_draws, self.cumulative, self.stretches, seed, counts
        if self.xp is np:
            _count_draws(*arguments)
        else:
            from gputree.kernels.bootstrap import count_draws

            count_draws.for_each(*arguments)
        return counts


class Bootstrap(NamedTuple):
    """What a forest keeps of its draws."""

    n_rows: int
    n_draws: int
    # Of the rows' weights as whole numbers. It has one unused element without weights, and none if
    # they stayed on a cluster.
    cumulative: np.ndarray

    def urn(self, xp: ModuleType) -> Urn:
        if not len(self.cumulative):
            raise AttributeError(
                "The draws of a forest that was fitted with weights on a cluster are not kept."
            )
        line = np.array([[self.cumulative[-1] or self.n_rows], [0.0]])
        return Urn(self.n_rows, self.n_draws, xp.asarray(self.cumulative), xp.asarray(line), xp)


def make_bootstrap(n_rows: int, n_draws: int, weights: Array | None) -> Bootstrap:
    if weights is None:
        return Bootstrap(n_rows, n_draws, np.zeros(1))
    return Bootstrap(
        n_rows, n_draws, np.zeros(0) if is_spread(weights) else np.cumsum(whole_weights(weights))
    )


def urn_for(bootstrap: Bootstrap, rows: Array, weights: Array | None, xp: ModuleType) -> Any:
    """The `Urn` of the rows that `bootstrap` was made for, or one on each of their workers."""
    if not is_spread(rows):
        return bootstrap.urn(xp)
    blocks, whole = blocks_of(rows), None if weights is None else whole_weights(weights)
    amounts = [np.diff(own.borders) for own in blocks]
    stretches = stretches_of(blocks, amounts if whole is None else each(block_sums, whole, blocks))
    return kept(_own_urn, rows, bootstrap.n_draws, whole, stretches, xp)


def _own_urn(rows: Array, n_draws: int, whole: Any, stretches: np.ndarray, xp: ModuleType) -> Urn:
    cumulative = np.zeros(1) if whole is None else np.cumsum(whole)
    return Urn(len(rows), n_draws, xp.asarray(cumulative), xp.asarray(stretches), xp)


def _seeds_of(state: int) -> np.ndarray:
    return hashed(np.full(2, state), np.arange(2))


def root_seed(state: int) -> int:
    return int(_seeds_of(state)[0])


@compiled
def _count_draws(
    n_draws: int, cumulative: Array, stretches: Array, seed: int, counts: Array
) -> None:
    for draw in range(n_draws):
        row = drawn_row(cumulative, stretches, len(counts), seed, draw)
        counts[at(max(row, 0))] += row != NONE  # a branch would be mispredicted half the time
