"""What each leaf predicts, summed afresh from its raw weights and targets.

Every term is split into two integer *limbs*, which keeps about 70 bits and any order of adding.
A leaf's *summary* is its weight in each class, or its weight, mean and variance.
"""

from typing import NamedTuple

from gputree.engine.arithmetic import product, unit_of
from gputree.engine.fixed_point import raw_weight
from gputree.engine.records import Array, Entries, Rules
from gputree.jit import inlined

WEIGHT, MEAN, VARIANCE = range(3)


class LeafFrame(NamedTuple):
    origin: float
    target_unit: float
    weight_unit: float
    scale: float


def summary_width(rules: Rules) -> int:
    return rules.n_classes or 3


@inlined
def leaf_frame(rules: Rules, low: float, high: float, heaviest: float) -> LeafFrame:
    # From the target nearest to zero no distance overflows, and a pure leaf keeps its value.
    origin = min(max(0.0, low), high)
    reach = max(high - origin, origin - low)
    return LeafFrame(origin, unit_of(reach), unit_of(heaviest), rules.weight_scale / 4.0)


@inlined
def leaf_term(
    rules: Rules, frame: LeafFrame, entries: Entries, position: int, channel: int
) -> tuple[int, int]:
    """The limbs of an entry's weight or, in regression, of its moment number `channel`."""
    term = raw_weight(rules, entries, position) / frame.weight_unit
    if not rules.n_classes:
        distance = (entries.targets[position] - frame.origin) / frame.target_unit
        term *= 1.0 if channel == WEIGHT else distance if channel == MEAN else distance * distance
    scaled = product(term, frame.scale)
    upper = int(scaled)
    return upper, int((scaled - upper) * frame.scale)


@inlined
def summarize(rules: Rules, frame: LeafFrame, limbs: Array, summary: Array) -> None:
    """Turn `limbs[channel]`, the summed terms, into the summary."""
    step = 1.0 / frame.scale  # a power of two
    for channel in range(len(summary)):
        summary[channel] = product(
            limbs[channel, 0] + product(float(limbs[channel, 1]), step), step
        )
    if rules.n_classes:
        for channel in range(len(summary)):
            summary[channel] *= frame.weight_unit
        return
    shift = summary[MEAN] / summary[WEIGHT]
    spread = max(0.0, summary[VARIANCE] / summary[WEIGHT] - product(shift, shift))
    summary[WEIGHT] *= frame.weight_unit
    summary[MEAN] = frame.origin + product(shift, frame.target_unit)
    summary[VARIANCE] = spread * frame.target_unit * frame.target_unit
