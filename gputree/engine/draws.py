"""Random draws, as hashes of what is being drawn, so that no schedule can change them."""

from typing import Any

import numpy as np

from gputree.engine.records import Rules
from gputree.jit import inlined

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SCRAMBLE = np.uint64(0xBF58476D1CE4E5B9)
_SCRAMBLE_AGAIN = np.uint64(0x94D049BB133111EB)
_FEISTEL_ROUNDS = 6


@inlined
def hashed(seed: Any, number: Any) -> Any:
    """Output `number` of the SplitMix64 generator. From Python, call it with arrays."""
    state = np.uint64(seed) + (np.uint64(number) + np.uint64(1)) * _GOLDEN
    state = (state ^ (state >> np.uint64(30))) * _SCRAMBLE
    state = (state ^ (state >> np.uint64(27))) * _SCRAMBLE_AGAIN
    return state ^ (state >> np.uint64(31))


@inlined
def hashed_below(seed: Any, number: Any, limit: Any) -> Any:
    """A draw from range(limit), for limits below 2³¹."""
    return (np.int64(hashed(seed, number) >> np.uint64(32)) * limit) >> 32


@inlined
def stratum(size: int, n_strata: int, index: Any) -> tuple[Any, Any, Any]:
    """Part `index` of range(size) in equal parts: its start, its length, and a place in it."""
    start = index * size // n_strata
    length = (index + 1) * size // n_strata - start
    return start, length, hashed_below(0, index, length)


@inlined
def drawn_feature(rules: Rules, seed: Any, draw: int) -> int:
    """The feature that a node examines in turn `draw`: a keyed permutation, with no state."""
    if rules.max_features >= rules.n_features:
        return draw
    half = 1
    while 1 << 2 * half < rules.n_features:
        half += 1
    mask = (1 << half) - 1
    # A Feistel network permutes range(4 ** half); following its cycle stays among the features.
    # Outputs 0 and 1 of a node's seed are its children's seeds.
    feature = draw
    while True:
        left, right = feature >> half, feature & mask
        for turn in range(3, 3 + _FEISTEL_ROUNDS):
            left, right = right, left ^ hashed_below(seed, turn << 32 | right, mask + 1)
        feature = left << half | right
        if feature < rules.n_features:
            # The rotation makes every feature exactly as likely in every turn.
            return (feature + hashed_below(seed, 2, rules.n_features)) % rules.n_features
