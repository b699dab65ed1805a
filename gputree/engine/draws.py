"""Random draws, as hashes of what is being drawn, so that no schedule can change them."""

import math
from typing import Any

import numpy as np

from gputree.engine.arithmetic import at, choose, count_below, product, wide
from gputree.engine.records import NONE, Array, Rules
from gputree.jit import inlined

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SCRAMBLE = np.uint64(0xBF58476D1CE4E5B9)
_SCRAMBLE_AGAIN = np.uint64(0x94D049BB133111EB)
_FEISTEL_ROUNDS = 6
_SWAP_ROUNDS = 3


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
def hashed_share(seed: Any, number: Any) -> float:
    """A draw from [0, 1)."""
    return product(float(np.int64(hashed(seed, number) >> np.uint64(11))), 2.0**-53)


@inlined
def hashed_between(seed: Any, number: Any, low: float, high: float) -> float:
    """A draw from [low, high), or `low` if that is empty or infinite."""
    share = hashed_share(seed, number)
    drawn = product(low, 1.0 - share) + product(high, share)
    return drawn if low <= drawn < high else low


@inlined
def cut_seed(seed: Any, feature: int) -> Any:
    """Seeds a node's random cut in one feature. Outputs 0 and 1 are its children's seeds."""
    return hashed(seed, 3 + feature)


@inlined
def _permuted(count: int, key: Any, number: int, is_inverse: bool) -> int:
    bits = 2
    while 1 << bits < count:
        bits += 1
    low_bits = bits >> 1
    # A Feistel network permutes range(2 ** bits); following its cycle stays below `count`.
    while True:
        high, low = number >> low_bits, number & (1 << low_bits) - 1
        for step in range(_FEISTEL_ROUNDS):
            turn = _FEISTEL_ROUNDS - 1 - step if is_inverse else step
            if turn & 1:
                high ^= _scrambled(key, turn, low, bits - low_bits)
            else:
                low ^= _scrambled(key, turn, high, low_bits)
        number = high << low_bits | low
        if number < count:
            return number


@inlined
def _scrambled(key: Any, turn: int, half: int, bits: int) -> int:
    """A shorter hash than `hashed`, since each round waits for the last."""
    state = (key + np.uint64(turn << 32 | half)) * _GOLDEN
    return wide((state ^ (state >> np.uint64(32))) * _SCRAMBLE >> np.uint64(64 - bits))


@inlined
def _wrapped(number: int, count: int) -> int:
    return choose(number >= count, number - count, number)


@inlined
def shuffled(count: int, seed: Any, draw: int) -> int:
    """Number `draw` of a keyed permutation of range(count), which needs no state."""
    # The rotation makes every number exactly as likely in every turn.
    rotation = hashed_below(seed, 2, count)
    return _wrapped(_permuted(count, hashed(seed, 2), draw, False) + rotation, count)


@inlined
def _stirred(count: int, key: Any, number: int, is_inverse: bool) -> int:
    """A few rounds of swap-or-not: quicker than `_permuted`, and even enough to settle ties."""
    for step in range(_SWAP_ROUNDS):
        bits = hashed(key, _SWAP_ROUNDS - 1 - step if is_inverse else step)
        pivot = wide(bits >> np.uint64(32)) * count >> 32
        partner = _wrapped(pivot + count - number, count)
        number = choose(wide(bits) >> (max(number, partner) & 31) & 1 != 0, partner, number)
    return number


@inlined
def drawn_feature(rules: Rules, seed: Any, draw: int) -> int:
    """The feature that a node examines in turn `draw`."""
    count = rules.n_features
    if not rules.is_shuffled:
        return draw
    if rules.max_features < count:
        return shuffled(count, seed, draw)
    return _wrapped(
        _stirred(count, hashed(seed, 2), draw, False) + hashed_below(seed, 2, count), count
    )


@inlined
def draw_of(rules: Rules, seed: Any, feature: int) -> int:
    """The inverse of `drawn_feature`."""
    count = rules.n_features
    if not rules.is_shuffled:
        return feature
    unrotated = _wrapped(feature + count - hashed_below(seed, 2, count), count)
    if rules.max_features < count:
        return _permuted(count, hashed(seed, 2), unrotated, True)
    return _stirred(count, hashed(seed, 2), unrotated, True)


@inlined
def drawn_row(cumulative: Array, stretches: Array, n_rows: int, seed: Any, draw: int) -> int:
    """A bootstrap's draw, or NONE if another worker has that row: see `spread.stretches_of`.

    With a `cumulative` weight for each row, it is in proportion to them.
    """
    ends = stretches[0]
    point = math.floor(hashed_share(seed, draw) * ends[len(ends) - 1]) + 0.5
    point = max(point - stretches[1, at(count_below(ends, point))], float(NONE))
    if len(cumulative) == 1 or point < 0.0:
        return min(int(point), n_rows - 1)
    return count_below(cumulative, point)
