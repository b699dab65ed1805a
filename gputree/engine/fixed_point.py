"""Weights and targets as integers, so that the order in which they are added cannot matter.

A *row of sums* is `[weight, target]` for regression and for two classes (whose target is the
weight of the second), and `[weight, class 0, class 1, ...]` for more classes. A histogram bin is
a row of sums, with the number of entries in front of it when the fit is weighted.
"""

import math

from gputree.engine.arithmetic import LN2, product, unit_of
from gputree.engine.records import ENTROPY, GINI, Entries, Record, Rules
from gputree.jit import inlined

TARGET_STEPS = 2.0**30  # a frame's range of targets is cut into this many


def weight_scale(n_entries: int) -> float:
    """The integer for a frame's heaviest weight is at most twice this: sums stay below 2⁶²."""
    return 2.0 ** (61 - n_entries.bit_length())


def target_unit(low: float, high: float) -> float:
    """Gains in this unit neither overflow nor vanish, whatever the targets' own scale."""
    return math.ldexp(1.0, math.frexp(high / 2 - low / 2)[1] - 1)


def histogram_shape(rules: Rules, n_bins: int) -> tuple[int, int, int]:
    """Features, bins with one more for missing values, and int64 channels."""
    n_targets = rules.n_classes if rules.n_classes > 2 else 1
    return rules.n_features, n_bins + 1, rules.weighted + 1 + n_targets


def histogram_size(rules: Rules, n_bins: int) -> int:
    """The bytes in one node's histogram."""
    return 8 * math.prod(histogram_shape(rules, n_bins))


@inlined
def raw_weight(rules: Rules, entries: Entries, position: int) -> float:
    return entries.weights[position] if rules.weighted else 1.0


@inlined
def half_span(frame: Record) -> float:
    return product(frame.high, 0.5) - product(frame.low, 0.5)  # halves cannot overflow


@inlined
def amounts_of(rules: Rules, frame: Record, entries: Entries, position: int) -> tuple[int, int]:
    """An entry's integer weight, and its integer target or, among many classes, its class."""
    weight = 1
    if rules.weighted:  # never zero, so that every side of a cut has weight
        relative = entries.weights[position] / unit_of(frame.heaviest)
        weight = max(1, int(relative * rules.weight_scale))
    target = entries.targets[position]
    if rules.n_classes:
        return weight, int(target) * (weight if rules.n_classes <= 2 else 1)
    span = half_span(frame)
    share = (product(target, 0.5) - product(frame.low, 0.5)) / span if span > 0.0 else 0.0
    steps = int(product(share, TARGET_STEPS) + 0.5)
    if rules.weighted:  # rounding before weighting makes a weight of 3 equal three rows
        return weight, int(steps / TARGET_STEPS * weight)
    return weight, steps


@inlined
def raw_gain(rules: Rules, frame: Record, n_sums: int, gain: float) -> float:
    """A gain found in `frame`, as impurity decrease times node weight, over `target_unit`²."""
    if rules.weighted:
        gain = gain / rules.weight_scale * unit_of(frame.heaviest)
    if rules.criterion == ENTROPY:
        return gain / LN2
    if rules.criterion == GINI:
        # Of two classes, the first gains as much as the second.
        return product(gain, 2.0) if n_sums == 2 else gain
    step = half_span(frame) / rules.target_unit / (1.0 if rules.weighted else TARGET_STEPS)
    return gain * step * step * 4.0


@inlined
def measure_extent(rules: Rules, entries: Entries, start: int, stop: int, step: int) -> tuple:
    """The lowest target, the highest target and the largest weight among some entries."""
    low, high, heaviest = math.inf, -math.inf, 0.0
    for position in range(start, stop, step):
        low = min(low, entries.targets[position])
        high = max(high, entries.targets[position])
        heaviest = max(heaviest, raw_weight(rules, entries, position))
    return low, high, heaviest
