"""Exact search: walk a node's entries in the order of one feature, trying every cut.

A *sorted list* holds one int64 per entry:

    bits 32-62  place: equal for equal values, rising with the value
    bit  31     set for a missing value, which sorts last
    bits 0-30   the entry's index in `Amounts`

The difference between two neighbours' places is the gap that breaks ties.
"""

from typing import NamedTuple

from gputree.engine.arithmetic import at, product
from gputree.engine.criteria import (
    Choice,
    better,
    classes_gain,
    concentration,
    contrast,
    contrast_bar,
    pair_gain,
    purity,
    tie_strength,
)
from gputree.engine.records import Array, Rules
from gputree.jit import inlined

PLACE_SHIFT = 32
MISSING_FLAG = 1 << 31
INDEX_MASK = MISSING_FLAG - 1
_ERROR_PER_STEP = 2e-15  # bounds the relative drift of a running sum of concentrations


class Amounts(NamedTuple):
    """`fixed_point.amounts_of` each entry."""

    weights: Array
    targets: Array


class Sweep(NamedTuple):
    """Entries `start` to `stop` of a list move left in turn. Cuts from `first_cut` on count."""

    start: int
    stop: int
    first_cut: int
    uses: int  # of this feature on the path to the node
    code: int  # of the choices that it finds, less their position


@inlined
def add_entry(sums: Array, amounts: Amounts, index: int) -> None:
    sums[0] += amounts.weights[index]
    if len(sums) == 2:
        sums[1] += amounts.targets[index]
    else:
        sums[1 + amounts.targets[index]] += amounts.weights[index]


@inlined
def _gap_after(ranked: Array, position: int) -> int:
    return (ranked[at(position + 1)] >> PLACE_SHIFT) - (ranked[at(position)] >> PLACE_SHIFT)


@inlined
def sweep(
    rules: Rules,
    ranked: Array,
    span: Sweep,
    amounts: Amounts,
    left: Array,
    total: Array,
    best: Choice,
) -> Choice:
    """The better of `best` and the span's cuts. `left` holds the sums before it, and is used up."""
    if len(total) > 2:
        return _sweep_classes(rules, ranked, span, amounts, left, total, best)
    left_weight, left_sum, weight, total_sum = left[0], left[1], total[0], total[1]
    bar = contrast_bar(rules, best.gain, weight, total_sum)
    for position in range(span.start, span.stop):
        index = ranked[at(position)] & INDEX_MASK
        left_weight += amounts.weights[index]
        left_sum += amounts.targets[index]
        numerator, denominator = contrast(left_weight, left_sum, weight, total_sum)
        if numerator >= bar * denominator and position >= span.first_cut:
            gap = _gap_after(ranked, position)
            if gap:
                gain = pair_gain(rules, left_weight, left_sum, weight, total_sum)
                best = better(
                    rules,
                    best,
                    Choice(gain, tie_strength(rules, gap, span.uses), span.code | position),
                )
                bar = contrast_bar(rules, best.gain, weight, total_sum)
    return best


@inlined
def _sweep_classes(
    rules: Rules,
    ranked: Array,
    span: Sweep,
    amounts: Amounts,
    left: Array,
    total: Array,
    best: Choice,
) -> Choice:
    # Both sides start too high by the most that rounding can lose, so the estimate is a bound.
    steps = span.stop - span.start + len(total)
    on_left = on_right = product(concentration(rules, total[0]), _ERROR_PER_STEP * steps)
    on_both = 0.0
    for channel in range(1, len(total)):
        on_left += concentration(rules, left[channel])
        on_right += concentration(rules, total[channel] - left[channel])
        on_both += concentration(rules, total[channel])
    node_purity = purity(rules, on_both, total[0])
    left_weight = left[0]
    for position in range(span.start, span.stop):
        index = ranked[at(position)] & INDEX_MASK
        weight, channel = amounts.weights[index], 1 + amounts.targets[index]
        before = left[at(channel)]
        rest = total[at(channel)] - before
        on_left += concentration(rules, before + weight) - concentration(rules, before)
        on_right += concentration(rules, rest - weight) - concentration(rules, rest)
        left[at(channel)] = before + weight
        left_weight += weight
        bound = purity(rules, on_left, left_weight) + purity(
            rules, on_right, total[0] - left_weight
        )
        if bound - node_purity >= best.gain and position >= span.first_cut:
            gap = _gap_after(ranked, position)
            if gap:
                left[0] = left_weight
                gain = classes_gain(rules, left, total, total, 0)
                best = better(
                    rules,
                    best,
                    Choice(gain, tie_strength(rules, gap, span.uses), span.code | position),
                )
    return best
