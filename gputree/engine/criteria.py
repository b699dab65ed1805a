"""The gain of a cut under squared error, Gini or entropy, and cheap bounds on it.

Gains are in a frame's integer units. Each formula is symmetric in left and right and has no
cancellation, so two features that part a node's rows alike tie exactly.
"""

from typing import NamedTuple

from gputree.engine.arithmetic import log, product
from gputree.engine.records import ENTROPY, GAIN_RATIO, Array, Rules
from gputree.jit import inlined

_ROUNDING_MARGIN = 1e-12  # by which the cheap tests err towards computing the gain


class Pair(NamedTuple):
    """A cut's weights, and its sums in one channel."""

    left_weight: int
    left_sum: int
    weight: int
    total: int


class Sums(NamedTuple):
    """A cut's rows of sums. With `missing_left`, `total - known` joins the left side."""

    left: Array
    total: Array
    known: Array
    missing_left: int


@inlined
def pair_in(sums: Sums, channel: int) -> Pair:
    left, total, known, missing_left = sums
    left_weight = left[0] + missing_left * (total[0] - known[0])
    left_sum = left[channel] + missing_left * (total[channel] - known[channel])
    return Pair(left_weight, left_sum, total[0], total[channel])


@inlined
def measures_information(rules: Rules) -> bool:
    return ENTROPY <= rules.criterion <= GAIN_RATIO


@inlined
def imbalance(cut: Pair) -> float:
    """The left mean less the right one, times both weights."""
    left, right = float(cut.left_weight), float(cut.weight - cut.left_weight)
    return product(float(cut.left_sum), right) - product(float(cut.total - cut.left_sum), left)


@inlined
def contrast(cut: Pair) -> tuple[float, float]:
    """A numerator and a denominator: the drop in squared error, times the node's weight."""
    difference = imbalance(cut)
    weights = product(float(cut.left_weight), float(cut.weight - cut.left_weight))
    return product(difference, difference), weights


@inlined
def _information(cut: Pair) -> float:
    """One class's share of the information gain, in nats times weight."""
    left_weight, left_sum, weight, total = cut
    gain = 0.0
    for side in range(2):
        side_sum = float(total - left_sum if side else left_sum)
        side_weight = float(weight - left_weight if side else left_weight)
        if side_sum > 0.0:
            gain += product(side_sum, log(side_sum * float(weight) / (side_weight * float(total))))
    return gain


@inlined
def other_class(cut: Pair) -> Pair:
    return Pair(cut.left_weight, cut.left_weight - cut.left_sum, cut.weight, cut.weight - cut.total)


@inlined
def squared_pair_gain(cut: Pair) -> float:
    numerator, denominator = contrast(cut)
    return numerator / (denominator * float(cut.weight))


@inlined
def pair_gain(rules: Rules, cut: Pair) -> float:
    """The gain when the row of sums is `[weight, target]`."""
    if measures_information(rules):
        return max(0.0, _information(other_class(cut)) + _information(cut))
    return squared_pair_gain(cut)


@inlined
def contrast_bar(rules: Rules, gain: float, weight: int, total: int) -> float:
    """The least `contrast` that a cut needs for its `pair_gain` to reach `gain`."""
    if measures_information(rules):  # information gain is at most Pearson's chi-squared
        share = gain / float(weight) - _ROUNDING_MARGIN
        return share * float(total) * float(weight - total)
    return gain * float(weight) * (1.0 - _ROUNDING_MARGIN)


@inlined
def squared_gain(sums: Sums) -> float:
    """The drop in squared error, over all channels. Among classes that is Gini's gain."""
    numerator = 0.0
    for channel in range(1, len(sums.total)):
        numerator += contrast(pair_in(sums, channel))[0]
    return numerator / (contrast(pair_in(sums, 0))[1] * float(sums.total[0]))


@inlined
def sums_gain(rules: Rules, sums: Sums) -> float:
    """The gain among many classes or outputs."""
    if not measures_information(rules):
        return squared_gain(sums)
    gain = 0.0
    for channel in range(1, len(sums.total)):
        gain += _information(pair_in(sums, channel))
    return max(0.0, gain)


@inlined
def concentration(rules: Rules, weight: int) -> float:
    """Summed over a side's classes, this gives its `purity`, and updates in one step per row."""
    amount = float(weight)
    if measures_information(rules):
        return product(amount, log(max(amount, 1.0)))
    return product(amount, amount)


@inlined
def purity(rules: Rules, concentrations: float, weight: int) -> float:
    """A cut gains its sides' purities less its node's. Cancellation makes that an estimate."""
    if measures_information(rules):
        return concentrations - concentration(rules, weight)
    return concentrations / float(weight)
