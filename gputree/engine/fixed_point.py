"""Weights and targets as integers, so that the order in which they are added cannot matter.

A *row of sums* is `[weight, target]` for regression and for two classes (whose target is the
weight of the second), `[weight, class 0, class 1, ...]` for more classes, and
`[weight, output 0, output 1, ...]` for several targets. A histogram bin is a row of sums, with the
number of entries in front of it when the fit is weighted.
"""

import math
import sys

from gputree.engine.arithmetic import LN2, product, unit_of
from gputree.engine.criteria import measures_information
from gputree.engine.records import GINI, POISSON, SQUARED_ERROR, Entries, Record, Rules
from gputree.jit import adjustment, extension, inlined

TARGET_STEPS = 2.0**30  # a frame's range of targets is cut into this many
_LARGEST = sys.float_info.max


def weight_scale(n_entries: int) -> float:
    """The integer for a frame's heaviest weight is at most twice this: sums stay below 2⁶²."""
    return 2.0 ** (61 - n_entries.bit_length())


def target_unit(low: float, high: float) -> float:
    """Gains in this unit neither overflow nor vanish, whatever the targets' own scale."""
    return math.ldexp(1.0, math.frexp(high / 2 - low / 2)[1] - 1)


def count_sums(rules: Rules) -> int:
    return 1 + (rules.n_classes if rules.n_classes > 2 else rules.n_outputs)


def histogram_shape(rules: Rules, n_bins: int) -> tuple[int, int, int]:
    """Features or draws, bins with one more for missing values, and int64 channels."""
    return rules.n_drawn or rules.n_features, n_bins + 1, rules.weighted + count_sums(rules)


def histogram_size(rules: Rules, n_bins: int) -> int:
    """The bytes in one node's histogram."""
    return 8 * math.prod(histogram_shape(rules, n_bins))


@extension
def has_outputs(rules: Rules) -> bool:
    """Whether there are several."""
    return rules.n_outputs > 1


@inlined
def is_scaled(rules: Rules) -> bool:
    """Whether integer weights are in a frame's own unit, rather than whole rows."""
    return rules.weighted > rules.are_counts


@inlined
def raw_weight(rules: Rules, entries: Entries, position: int) -> float:
    return entries.weights[position] if rules.weighted else 1.0


@inlined
def half_span(frame: Record) -> float:
    return product(frame.high, 0.5) - product(frame.low, 0.5)  # halves cannot overflow


@inlined
def full_span(rules: Rules) -> float:
    """The integer target, per unit of integer weight, at the top of a frame."""
    return 1.0 if is_scaled(rules) or rules.n_classes else TARGET_STEPS


@inlined
def origin_of(rules: Rules, frame: Record, output: int) -> float:
    """The raw target whose integer is zero."""
    if rules.n_outputs == 1:
        return frame.low
    lowest = 0.0 if rules.criterion == POISSON else -_LARGEST
    return max(rules.extras.outputs[frame.anchor, output] + frame.low, lowest)


@inlined
def raw_target(rules: Rules, frame: Record, mean: float) -> float:
    """The inverse of `amounts_of`, for an integer target per unit of integer weight."""
    rise = product(half_span(frame), mean / full_span(rules))
    return frame.low + rise + rise


@adjustment
def _kept_positive(rules: Rules, share: float, amount: int) -> int:
    """The Poisson criterion must tell a small target from zero."""
    return max(amount, 1) if rules.criterion == POISSON and share > 0.0 else amount


@inlined
def _share_of(frame: Record, origin: float, target: float) -> float:
    span = half_span(frame)
    return (product(target, 0.5) - product(origin, 0.5)) / span if span > 0.0 else 0.0


@inlined
def _target_amount(rules: Rules, share: float, weight: int) -> int:
    amount = int(product(share, TARGET_STEPS) + 0.5)
    # Rounding before weighting makes a weight of 3 equal three rows.
    amount = int(amount / TARGET_STEPS * weight) if is_scaled(rules) else amount * weight
    return _kept_positive(rules, share, amount)


@inlined
def amounts_of(rules: Rules, frame: Record, entries: Entries, position: int) -> tuple[int, int]:
    """An entry's integer weight, and its integer target or, among many classes, its class."""
    weight = 1
    if rules.are_counts:
        weight = int(entries.weights[position])
    elif rules.weighted:  # never zero, so that every side of a cut has weight
        relative = entries.weights[position] / unit_of(frame.heaviest)
        weight = max(1, int(relative * rules.weight_scale))
    if has_outputs(rules):
        return weight, 0
    target = entries.targets[position]
    if rules.n_classes:
        return weight, int(target) * (weight if rules.n_classes <= 2 else 1)
    return weight, _target_amount(rules, _share_of(frame, frame.low, target), weight)


@adjustment
def target_in(rules: Rules, frame: Record, row: int, weight: int, output: int, target: int) -> int:
    """The `target` from `amounts_of`, or its like for one of several outputs."""
    if rules.n_outputs == 1:
        return target
    raw = rules.extras.outputs[row, output]
    if rules.n_classes:
        return int(raw)
    share = _share_of(frame, origin_of(rules, frame, output), raw)
    return _target_amount(rules, min(max(share, 0.0), 1.0), weight)


@inlined
def term_of(rules: Rules, weight: int, output: int, target: int) -> tuple[int, int]:
    """Where an integer target goes in a row of sums, and what it adds there."""
    return (1 + target, weight) if rules.n_classes > 2 else (1 + output, target)


@inlined
def raw_gain(rules: Rules, frame: Record, n_sums: int, gain: float) -> float:
    """A gain found in `frame`, as the outputs' summed decrease in impurity times node weight.

    Targets count in `target_unit`s.
    """
    if is_scaled(rules):
        gain = gain / rules.weight_scale * unit_of(frame.heaviest)
    if measures_information(rules):
        return gain / LN2
    if rules.n_classes:
        # Of two classes, the first gains as much as the second.
        return product(gain, 2.0) if n_sums == 2 and rules.criterion == GINI else gain
    step = half_span(frame) / rules.target_unit / full_span(rules)
    gain = product(product(gain, step), 2.0)
    return product(product(gain, step), 2.0) if rules.criterion == SQUARED_ERROR else gain


@adjustment
def _range_of(rules: Rules, row: int, anchor: int, single: tuple) -> tuple:
    if rules.n_outputs == 1:
        return single
    outputs, reach = rules.extras.outputs, 0.0
    for output in range(rules.n_outputs):
        reach = max(reach, abs(outputs[row, output] - outputs[anchor, output]))
    return -min(reach, _LARGEST), min(reach, _LARGEST)


@inlined
def widened(rules: Rules, entries: Entries, position: int, anchor: int, extent: tuple) -> tuple:
    """A lowest target, highest target and largest weight, after one more entry."""
    target = entries.targets[position]
    low, high = _range_of(rules, entries.rows[position], anchor, (target, target))
    weight = raw_weight(rules, entries, position)
    return min(extent[0], low), max(extent[1], high), max(extent[2], weight)


@inlined
def measure_extent(
    rules: Rules, entries: Entries, start: int, stop: int, step: int, anchor: int
) -> tuple:
    extent = math.inf, -math.inf, 0.0
    for position in range(start, stop, step):
        extent = widened(rules, entries, position, anchor, extent)
    return extent
