"""Sums of floats over all rows, whose bits do not depend on the rows' order or their partitions."""

from typing import Any

import numpy as np

from gputree.devices import to_host
from gputree.engine.arithmetic import at, unit_of
from gputree.engine.records import Array, read_only
from gputree.jit import compiled
from gputree.spread import each, kept, summed

_LIMBS = 3
_LIMB_STEPS = 2.0**30


def total(values: Array) -> float:
    return float(totals_by(values, None, 1)[0])


def totals_by(values: Array, groups: Array | None, n_groups: int) -> np.ndarray:
    """Each group's sum of finite values, to 90 bits below the largest of them."""
    terms = kept(_terms, values, groups)
    units = np.max(each(_largest, terms, n_groups), axis=0)
    _to_units(units)
    limbs, sums = summed(_limbs, terms, units), np.zeros(n_groups)
    for limb in reversed(range(_LIMBS)):
        sums = (sums + limbs[:, limb]) / _LIMB_STEPS
    return sums * units


def weighted_mean(values: Array, weights: Array) -> float:
    """Shares of the weight cannot overflow, and a constant keeps its value."""
    low, high = span_of(values)
    with np.errstate(over="ignore"):
        return min(max(total(kept(_by_share, values, weights, total(weights))), low), high)


def _by_share(values: np.ndarray, weights: np.ndarray, whole: float) -> np.ndarray:
    return weights / whole * values


def largest(values: Array) -> float:
    return max(each(_highest, values))


def span_of(values: Array) -> tuple[float, float]:
    """The least value and the greatest."""
    lows, highs = zip(*each(_span, values), strict=True)
    return min(lows), max(highs)


def _highest(values: Array) -> float:
    return float(values.max()) if len(values) else -np.inf


def _span(values: Array) -> tuple[float, float]:
    return float(values.min()) if len(values) else np.inf, _highest(values)


def whole_weights(weights: Array) -> Array:
    """In proportion, as floats whose sums are exact and can still hold a half."""
    n_bits = summed(len, weights).bit_length()
    return kept(_whole, weights, 52 - n_bits - np.frexp(largest(weights))[1])


def _whole(weights: np.ndarray, shift: int) -> np.ndarray:
    return np.ceil(np.ldexp(weights, shift))


def _terms(values: Array, groups: Array | None) -> Any:
    """Of one type, so that little is compiled. Without groups, there are no numbers."""
    numbers = np.zeros(0, np.int32) if groups is None else to_host(groups).astype(np.int32)
    return read_only(np.ascontiguousarray(to_host(values), float).view()), numbers


def _largest(terms: tuple[Array, Array], n_groups: int) -> np.ndarray:
    found = np.zeros(n_groups)
    _find_largest(*terms, found)
    return found


def _limbs(terms: tuple[Array, Array], units: np.ndarray) -> np.ndarray:
    limbs = np.zeros((len(units), _LIMBS), np.int64)
    _add_limbs(*terms, units, limbs)
    return limbs


@compiled
def _find_largest(values: Array, groups: Array, found: Array) -> None:
    for row in range(len(values)):
        group = at(groups[row] if len(groups) else 0)
        if abs(values[row]) > found[group]:
            found[group] = abs(values[row])


@compiled
def _to_units(magnitudes: Array) -> None:
    for group in range(len(magnitudes)):
        magnitudes[group] = unit_of(magnitudes[group])


@compiled
def _add_limbs(values: Array, groups: Array, units: Array, limbs: Array) -> None:
    for row in range(len(values)):
        group = at(groups[row] if len(groups) else 0)
        rest = values[row] / units[group]
        for limb in range(_LIMBS):
            rest *= _LIMB_STEPS
            limbs[group, limb] += int(rest)
            rest -= int(rest)
