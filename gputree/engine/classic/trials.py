"""What a test is worth, and the choice among the features' tests.

Information is in nats times integer weight until it is written into a TRIAL.
"""

import math
from typing import NamedTuple

from gputree.engine.arithmetic import LN2, log, product, unit_of
from gputree.engine.classic.records import Method
from gputree.engine.fixed_point import is_scaled
from gputree.engine.records import NONE, Array, Record, Rules
from gputree.jit import inlined

# Gains and weights this close count as equal, and the first test wins, as in Weka's J48.
TOLERANCE = 1e-6
_AVERAGE_SLACK = 1e-3
_SIDE_SHARE, _MOST_SIDE_CASES = 0.1, 25.0
_HEAVIEST = 2.0**62


class Scale(NamedTuple):
    """A node's integer weight, and that of one case."""

    weight: int
    case: float


@inlined
def scale_of(rules: Rules, frame: Record, total: Array) -> Scale:
    case = rules.weight_scale / unit_of(frame.heaviest) if is_scaled(rules) else 1.0
    return Scale(total[0], case)


@inlined
def weight_of(scale: Scale, cases: float) -> int:
    """The least integer weight that makes so many cases."""
    return max(1, int(math.ceil(min((cases - TOLERANCE) * scale.case, _HEAVIEST))))  # noqa: RUF046


@inlined
def least_side(rules: Rules, method: Method, scale: Scale, known_weight: int) -> int:
    """The weight that each side of a threshold needs."""
    cases = product(_SIDE_SHARE, known_weight / scale.case) / rules.n_classes
    return weight_of(scale, max(method.min_cases, min(cases, _MOST_SIDE_CASES)))


@inlined
def class_weight(sums: Array, label: int) -> int:
    if len(sums) == 2:
        return sums[1] if label else sums[0] - sums[1]
    return sums[1 + label]


@inlined
def count_classes(sums: Array) -> int:
    return max(2, len(sums) - 1)


@inlined
def surprise(part: float, whole: float) -> float:
    """One part's term in the entropy of a whole, times the whole."""
    return product(float(part), log(whole / part)) if 0 < part < whole else 0.0


@inlined
def pair_disorder(part: float, whole: float) -> float:
    """The entropy of a part and the rest, times the whole."""
    return surprise(part, whole) + surprise(whole - part, whole)


@inlined
def disorder(sums: Array) -> float:
    """The entropy of a row of sums, times its weight."""
    total = 0.0
    for label in range(count_classes(sums)):
        total += surprise(class_weight(sums, label), sums[0])
    return total


@inlined
def open_cases(method: Method, scale: Scale, total: Array) -> float:
    """A node's cases, or 0 if it is too light or too pure to split."""
    largest = 0
    for label in range(count_classes(total)):
        largest = max(largest, class_weight(total, label))
    is_mixed = (scale.weight - largest) / scale.case > TOLERANCE
    is_heavy = scale.weight >= weight_of(scale, product(2.0, method.min_cases))
    return scale.weight / scale.case if is_mixed and is_heavy else 0.0


@inlined
def threshold_penalty(scale: Scale, n_cuts: int) -> float:
    """What it costs to say which cut was taken."""
    return product(log(float(n_cuts)), scale.case)


@inlined
def least_information(method: Method, scale: Scale, penalty: float) -> float:
    """What a threshold must gain to be a test at all."""
    return penalty + product(TOLERANCE * LN2, float(scale.weight)) if method.needs_gain else -1.0


@inlined
def write_trial(
    scale: Scale, information: float, penalty: float, spread: float, code: int, trial: Record
) -> None:
    """`spread` is the split information: the `surprise` of each branch and of the missing."""
    bit = product(LN2, float(scale.weight))
    trial.gain, trial.code = (information - penalty) / bit, code
    trial.ratio = (information - penalty) / spread


@inlined
def threshold_spread(scale: Scale, left_weight: int, known_weight: int) -> float:
    sides = surprise(left_weight, scale.weight) + surprise(known_weight - left_weight, scale.weight)
    return sides + surprise(scale.weight - known_weight, scale.weight)


@inlined
def _least_gain(method: Method, trials: Array) -> float:
    """The average. Features of very many categories count only where there are no others."""
    has_few = False
    for feature in range(len(trials)):
        has_few |= 0 <= method.n_categories[feature] < method.many_categories
    total, count = 0.0, 0
    for feature in range(len(trials)):
        has_say = method.n_categories[feature] < method.many_categories or not has_few
        if trials[feature].code != NONE and has_say:
            total, count = total + trials[feature].gain, count + 1
    return total / count - _AVERAGE_SLACK if count else math.inf


@inlined
def best_feature(method: Method, trials: Array) -> int:
    """NONE if the node is a leaf."""
    least = _least_gain(method, trials) if method.by_ratio else -math.inf
    if method.least_bits > 0.0 and trials[0].cases > 0.0:
        least = max(least, method.least_bits / trials[0].cases)
    chosen, best = NONE, 0.0 if method.needs_gain else -math.inf
    for feature in range(len(trials)):
        trial = trials[feature]
        worth = trial.ratio if method.by_ratio else trial.gain
        if trial.code != NONE and trial.gain >= least and worth > best + TOLERANCE:
            chosen, best = feature, worth
    return chosen
