"""Random draws, as hashes of what is being drawn, so that no schedule can change them."""

from typing import Any

import numpy as np

from gputree.engine.arithmetic import product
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
def hashed_between(seed: Any, number: Any, low: float, high: float) -> float:
    """A draw from [low, high), or `low` if that is empty or infinite."""
    share = product(float(np.int64(hashed(seed, number) >> np.uint64(11))), 2.0**-53)
    drawn = product(low, 1.0 - share) + product(high, share)
    return drawn if low <= drawn < high else low


@inlined
def cut_seed(seed: Any, feature: int) -> Any:
    """Seeds a node's random cut in one feature. Outputs 0 and 1 are its children's seeds."""
    return hashed(seed, 3 + feature)


@inlined
def _permuted(rules: Rules, seed: Any, number: int, is_inverse: bool) -> int:
    half = 1
    while 1 << 2 * half < rules.n_features:
        half += 1
    mask = (1 << half) - 1
    # A Feistel network permutes range(4 ** half); following its cycle stays among the features.
    while True:
        left, right = number >> half, number & mask
        for step in range(_FEISTEL_ROUNDS):
            if is_inverse:
                turn = 2 + _FEISTEL_ROUNDS - step
                left, right = right ^ hashed_below(seed, turn << 32 | left, mask + 1), left
            else:
                left, right = right, left ^ hashed_below(seed, 3 + step << 32 | right, mask + 1)
        number = left << half | right
        if number < rules.n_features:
            return number


@inlined
def drawn_feature(rules: Rules, seed: Any, draw: int) -> int:
    """The feature that a node examines in turn `draw`: a keyed permutation, with no state."""
    if rules.max_features >= rules.n_features:
        return draw
    # The rotation makes every feature exactly as likely in every turn.
    rotation = hashed_below(seed, 2, rules.n_features)
    return (_permuted(rules, seed, draw, False) + rotation) % rules.n_features


@inlined
def draw_of(rules: Rules, seed: Any, feature: int) -> int:
    """The inverse of `drawn_feature`."""
    if rules.max_features >= rules.n_features:
        return feature
    rotation = hashed_below(seed, 2, rules.n_features)
    return _permuted(rules, seed, (feature - rotation) % rules.n_features, True)
