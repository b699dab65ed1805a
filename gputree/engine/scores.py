"""What a search maximizes: a plain criterion's gain, or another criterion's score built on it.

A cut that is not allowed scores FORBIDDEN.
"""

from gputree.engine.arithmetic import LN2, log, product
from gputree.engine.constraints import (
    is_heavy_enough,
    is_monotonic,
    keeps_order,
    means_of,
    middle_of,
)
from gputree.engine.criteria import (
    Pair,
    Sums,
    contrast,
    contrast_bar,
    imbalance,
    other_class,
    pair_gain,
    pair_in,
    sums_gain,
)
from gputree.engine.fixed_point import full_span, half_span, origin_of
from gputree.engine.records import ERROR, GAIN_RATIO, POISSON, Record, Rules
from gputree.jit import adjustment, extension, inlined

FORBIDDEN = -2.0  # less than the score of `no_choice`
# Most cuts correct no error at all. A trace of a smooth gain then chooses among them.
TIE_BREAK = 2.0**-32
_LEAST_SPLIT_INFORMATION = 1e-9  # below this, a ratio would magnify rounding
_SERIES_REACH = 1e-4
_TINY, _HUGE = 1e-100, 1e100


@inlined
def _split_information(left_weight: int, weight: int) -> float:
    """The entropy of the two sides' weights, in nats."""
    left, right = left_weight / weight, (weight - left_weight) / weight
    return max(-(product(left, log(left)) + product(right, log(right))), _LEAST_SPLIT_INFORMATION)


@inlined
def _offset(rules: Rules, frame: Record, output: int) -> float:
    """What the frame took from each integer target, per unit of weight."""
    origin = origin_of(rules, frame, output)
    spans = min(max(origin / half_span(frame) / 2.0, _TINY), _HUGE) if origin > 0.0 else 0.0
    return product(spans, full_span(rules))


@inlined
def _poisson_gain(offset: float, cut: Pair) -> float:
    if offset == 0.0 and min(cut.left_sum, cut.total - cut.left_sum) == 0:
        return FORBIDDEN  # no Poisson variable has a mean of zero
    mean, gain = cut.total / cut.weight + offset, 0.0
    for side in range(2):
        weight = float(cut.weight - cut.left_weight if side else cut.left_weight)
        rise = (-imbalance(cut) if side else imbalance(cut)) / (weight * float(cut.weight) * mean)
        if abs(rise) < _SERIES_REACH:  # where the other form cancels
            deviance = product(rise * rise, 0.5 - rise / 6.0)
        else:
            deviance = product(1.0 + rise, log(max(1.0 + rise, _TINY))) - rise
        gain += product(weight * mean, deviance)
    return gain


@inlined
def _majorities(largest: tuple, cut: Pair) -> tuple:
    """The largest class weight on the left, on the right and in the node, after one more class."""
    right = cut.total - cut.left_sum
    return max(largest[0], cut.left_sum), max(largest[1], right), max(largest[2], cut.total)


@adjustment
def _rescore_pair(rules: Rules, node: Record, feature: int, cut: Pair, gain: float) -> float:
    if not is_heavy_enough(rules, node, cut.left_weight, cut.weight):
        return FORBIDDEN
    if is_monotonic(rules, feature):
        left_mean, right_mean = means_of(rules, node, cut)
        if not keeps_order(rules, node, feature, left_mean, right_mean):
            return FORBIDDEN
    if rules.criterion == POISSON:
        return _poisson_gain(_offset(rules, node, 0), cut)
    if rules.criterion == ERROR:
        left, right, both = _majorities(_majorities((0, 0, 0), cut), other_class(cut))
        return float(left + right - both) + product(gain, TIE_BREAK)
    if rules.criterion == GAIN_RATIO:
        numerator, denominator = contrast(cut)
        spread = float(cut.total) * float(cut.weight - cut.total) / float(cut.weight)
        # Rounding must not lift the gain over the bound that ruled other cuts out.
        gain = min(gain, numerator / (denominator * spread))
        return gain / _split_information(cut.left_weight, cut.weight)
    return gain


@adjustment
def _rescore_sums(rules: Rules, node: Record, sums: Sums, gain: float) -> float:
    left_weight, _, weight, _ = pair_in(sums, 0)
    if not is_heavy_enough(rules, node, left_weight, weight):
        return FORBIDDEN
    if rules.criterion == GAIN_RATIO:
        return gain / _split_information(left_weight, weight)
    if rules.criterion == POISSON:
        gain = 0.0
        for output in range(rules.n_outputs):
            own = _poisson_gain(_offset(rules, node, output), pair_in(sums, 1 + output))
            if own == FORBIDDEN:
                return FORBIDDEN
            gain += own
    elif rules.criterion == ERROR:
        corrected, first = 0.0, 1
        for output in range(rules.n_outputs):
            stop = min(1 + rules.extras.class_ends[output], len(sums.total))
            largest = 0, 0, 0
            for channel in range(first, stop):
                largest = _majorities(largest, pair_in(sums, channel))
            corrected, first = corrected + float(largest[0] + largest[1] - largest[2]), stop
        return corrected + product(gain, TIE_BREAK)
    return gain


@inlined
def pair_score(rules: Rules, node: Record, feature: int, cut: Pair) -> float:
    return _rescore_pair(rules, node, feature, cut, pair_gain(rules, cut))


@inlined
def sums_score(rules: Rules, node: Record, sums: Sums) -> float:
    return _rescore_sums(rules, node, sums, sums_gain(rules, sums))


@adjustment
def gain_needed(rules: Rules, node: Record, weight: int, total: int, score: float) -> float:
    """A plain gain without which no cut reaches `score`, before `for_balance`."""
    if rules.criterion == POISSON:
        return product(score, total / weight + _offset(rules, node, 0))
    return -1.0 if rules.criterion == ERROR else score


@adjustment
def for_balance(rules: Rules, left_weight: int, weight: int, needed: float) -> float:
    """A gain ratio asks less of an uneven cut, whose split information is at least 4pq bits."""
    if rules.criterion != GAIN_RATIO:
        return needed
    both = float(left_weight) * float(weight - left_weight) / (float(weight) * float(weight))
    return product(needed * both, 3.999 * LN2)


@inlined
def score_bar(rules: Rules, node: Record, score: float, weight: int, total: int) -> float:
    return contrast_bar(rules, gain_needed(rules, node, weight, total, score), weight, total)


@inlined
def clears(rules: Rules, bar: float, cut: Pair) -> bool:
    """A cheap test that every cut passes which could reach the score behind `bar`."""
    numerator, denominator = contrast(cut)
    return numerator >= for_balance(rules, cut.left_weight, cut.weight, bar) * denominator


@extension
def needs_settling(rules: Rules, feature: int) -> bool:
    return rules.criterion == GAIN_RATIO or is_monotonic(rules, feature)


@inlined
def settle(rules: Rules, node: Record, cut: Pair, gain: float) -> tuple[float, float]:
    """The true gain of a chosen cut whose raw score is `gain`, and the bound between its sides."""
    if rules.criterion == GAIN_RATIO:
        gain *= _split_information(cut.left_weight, cut.weight)
    left, right = means_of(rules, node, cut)
    return gain, middle_of(node.floor, node.ceiling, left, right)
