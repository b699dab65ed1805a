"""The errors that a leaf or a rule may be expected to make, from those that it made in training."""

import math
from statistics import NormalDist
from typing import NamedTuple

from gputree.engine.arithmetic import exp, log
from gputree.jit import inlined


class Confidence(NamedTuple):
    level: float
    deviate: float  # the normal one that leaves that much above it


def confidence_of(level: float | None) -> Confidence | None:
    return None if level is None else Confidence(float(level), -NormalDist().inv_cdf(level))


@inlined
def _by_normal(confidence: Confidence, cases: float, errors: float) -> float:
    """Wilson's upper limit, with a correction for continuity."""
    if errors + 0.5 >= cases:
        return max(cases, errors)
    rate, square = (errors + 0.5) / cases, confidence.deviate * confidence.deviate
    width = math.sqrt(rate * (1.0 - rate) / cases + square / (4.0 * cases * cases))
    return (
        cases * (rate + square / (2.0 * cases) + confidence.deviate * width) / (1 + square / cases)
    )


@inlined
def expected_errors(confidence: Confidence, cases: float, errors: float) -> float:
    """The upper limit of a binomial's errors: exact for none, and interpolated up to one."""
    if errors >= 1.0:
        return _by_normal(confidence, cases, errors)
    if cases <= 0.0:
        return 0.0
    for_none = cases * (1.0 - exp(log(confidence.level) / cases))
    return for_none + errors * (_by_normal(confidence, cases, 1.0) - for_none)
