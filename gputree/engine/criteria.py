"""The gain of a cut, cheap tests that rule a cut out, and the order among cuts.

Gains are in a frame's integer units. Each formula is symmetric in left and right and has no
cancellation, so two features that part a node's rows alike tie exactly.
"""

from typing import NamedTuple

from gputree.engine.arithmetic import log, product
from gputree.engine.records import ENTROPY, NONE, Array, Rules
from gputree.jit import inlined

_ROUNDING_MARGIN = 1e-12  # by which the cheap tests err towards computing the gain


class Choice(NamedTuple):
    """A candidate cut."""

    gain: float
    gap: int  # how far apart its two sides lie; in exact search, its `tie_strength`
    code: int  # draw << 33 | missing left << 32 | position; NONE for no cut


@inlined
def no_choice() -> Choice:
    return Choice(-1.0, 0, NONE)


@inlined
def encode(draw: int, missing_left: int) -> int:
    """A choice's code, less its position."""
    return draw << 33 | missing_left << 32


@inlined
def decode(choice: Choice) -> tuple[int, int, int]:
    """A choice's draw, whether missing values go left, and its position."""
    return choice.code >> 33, choice.code >> 32 & 1, choice.code & 0xFFFFFFFF


@inlined
def tie_strength(rules: Rules, gap: int, uses: int) -> int:
    """Many cuts tie in a tiny node. Those with wide gaps, on features used before, predict best.

    A regression tree ends in nodes of two rows, where a gap says little: there the uses come first.
    """
    return gap * (1 + uses) if rules.n_classes else uses << 32 | gap


@inlined
def better(rules: Rules, a: Choice, b: Choice) -> Choice:
    """The higher gain, then the wider gap, then the earlier draw and position.

    A draw beyond `max_features` counts only when no earlier one can split.
    """
    if a.code == NONE or b.code == NONE:
        return b if a.code == NONE else a
    a_draw, b_draw = a.code >> 33, b.code >> 33
    if a_draw == b_draw or max(a_draw, b_draw) < rules.max_features:
        if a.gain != b.gain:
            return a if a.gain > b.gain else b
        if a.gap != b.gap:
            return a if a.gap > b.gap else b
    return a if a.code < b.code else b


@inlined
def contrast(left_weight: int, left_sum: int, weight: int, total: int) -> tuple[float, float]:
    """A numerator and a denominator: the drop in squared error, times the node's weight."""
    left, right = float(left_weight), float(weight - left_weight)
    difference = product(float(left_sum), right) - product(float(total - left_sum), left)
    return product(difference, difference), product(left, right)


@inlined
def _information(left_weight: int, left_sum: int, weight: int, total: int) -> float:
    """One class's share of the information gain, in nats times weight."""
    gain = 0.0
    for side in range(2):
        side_sum = float(total - left_sum if side else left_sum)
        side_weight = float(weight - left_weight if side else left_weight)
        if side_sum > 0.0:
            gain += product(side_sum, log(side_sum * float(weight) / (side_weight * float(total))))
    return gain


@inlined
def pair_gain(rules: Rules, left_weight: int, left_sum: int, weight: int, total: int) -> float:
    """The gain when the row of sums is `[weight, target]`."""
    if rules.criterion == ENTROPY:
        first = _information(left_weight, left_weight - left_sum, weight, weight - total)
        return max(0.0, first + _information(left_weight, left_sum, weight, total))
    numerator, denominator = contrast(left_weight, left_sum, weight, total)
    return numerator / (denominator * float(weight))


@inlined
def contrast_bar(rules: Rules, gain: float, weight: int, total: int) -> float:
    """The least `contrast` that a cut needs for its `pair_gain` to reach `gain`."""
    if rules.criterion == ENTROPY:  # information gain is at most Pearson's chi-squared
        share = gain / float(weight) - _ROUNDING_MARGIN
        return share * float(total) * float(weight - total)
    return gain * float(weight) * (1.0 - _ROUNDING_MARGIN)


@inlined
def classes_gain(rules: Rules, left: Array, total: Array, known: Array, missing_left: int) -> float:
    """The gain among many classes. With `missing_left`, `total - known` joins the left side."""
    left_weight = left[0] + missing_left * (total[0] - known[0])
    gain = 0.0
    for channel in range(1, len(total)):
        left_sum = left[channel] + missing_left * (total[channel] - known[channel])
        if rules.criterion == ENTROPY:
            gain += _information(left_weight, left_sum, total[0], total[channel])
        else:
            gain += contrast(left_weight, left_sum, total[0], total[channel])[0]
    if rules.criterion == ENTROPY:
        return max(0.0, gain)
    return gain / (float(left_weight) * float(total[0] - left_weight) * float(total[0]))


@inlined
def concentration(rules: Rules, weight: int) -> float:
    """Summed over a side's classes, this gives its `purity`, and updates in one step per row."""
    amount = float(weight)
    if rules.criterion == ENTROPY:
        return product(amount, log(max(amount, 1.0)))
    return product(amount, amount)


@inlined
def purity(rules: Rules, concentrations: float, weight: int) -> float:
    """A cut gains its sides' purities less its node's. Cancellation makes that an estimate."""
    if rules.criterion == ENTROPY:
        return concentrations - concentration(rules, weight)
    return concentrations / float(weight)
