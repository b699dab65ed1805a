"""A sweep that a CPU can vectorize: all the running sums first, and then all the gains.

It finds what `sweep.sweep` would. It needs a plain squared gain, and sums that floats hold exactly.
"""

import numpy as np

from gputree.engine.arithmetic import at, bits_of, from_bits
from gputree.engine.choices import Choice
from gputree.engine.constraints import is_constrained
from gputree.engine.criteria import Pair, Sums, squared_pair_gain
from gputree.engine.records import GINI, Array, Rules
from gputree.engine.sweep import INDEX_MASK, Amounts, Sweep, gap_after, offer
from gputree.jit import adjustment, extension

FEWEST_CUTS = 12
MOST_CUTS = 1 << 13
# A smaller integer in the last bits of this float needs only a subtraction to become a float.
_CARRIER = 2.0**52


def make_room(n_entries: int) -> tuple[Array]:
    return (np.empty((3, min(n_entries, MOST_CUTS)), np.int64),)


@extension
def suits_bulk(room: tuple, rules: Rules, span: Sweep, total: Array) -> bool:
    is_plain = (
        len(total) == 2 and rules.criterion <= GINI and not is_constrained(rules, span.feature)
    )
    fits = FEWEST_CUTS <= span.stop - span.start <= room[0].shape[1]
    return is_plain and fits and max(total[0], total[1]) < _CARRIER


@adjustment
def sweep_in_bulk(
    room: tuple,
    rules: Rules,
    ranked: Array,
    span: Sweep,
    amounts: Amounts,
    sums: Sums,
    best: Choice,
) -> Choice:
    weights, targets, gains, own = room[0][0], room[0][1], room[0][2], ranked[span.start :]
    count, first = span.stop - span.start, max(0, span.first_cut - span.start)
    weight, target = bits_of(_CARRIER) + sums.left[0], bits_of(_CARRIER) + sums.left[1]
    for position in range(count):
        index = own[position] & INDEX_MASK
        weights[position] = weight = weight + amounts.weights[index]
        targets[position] = target = target + amounts.targets[index]
    whole: tuple = float(sums.total[0]), float(sums.total[1])
    top = -1
    for position in range(first, count):
        left: tuple = (
            from_bits(weights[at(position)]) - _CARRIER,
            from_bits(targets[at(position)]) - _CARRIER,
        )
        gain = bits_of(squared_pair_gain(Pair(*left, *whole)))
        gains[at(position)] = gain = gain if gap_after(own, position) else -1
        top = max(top, gain)
    if top < 0 or from_bits(top) < best.score:
        return best
    earliest, latest = count, first
    for position in range(first, count):
        is_top = gains[at(position)] == top
        earliest = min(earliest, position if is_top else count)
        latest = max(latest, position if is_top else first)
    for position in range(earliest, latest + 1):
        if gains[at(position)] == top:
            best = offer(rules, ranked, span, span.start + position, from_bits(top), best)
    return best
