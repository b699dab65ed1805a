"""Exact search: walk a node's entries in the order of one feature, trying every cut.

A *sorted list* holds one int64 per entry:

    bits 32-62  place: equal for equal values, rising with the value
    bit  31     set for a missing value, which sorts last
    bits 0-30   the entry's index in `Amounts`

The difference between two neighbours' places is the gap that breaks ties.
"""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, product
from gputree.engine.choices import Choice, better, tie_strength
from gputree.engine.criteria import Pair, Sums, concentration, purity
from gputree.engine.fixed_point import amounts_of, has_outputs, target_in, term_of
from gputree.engine.records import Array, Entries, Record, Rules
from gputree.engine.scores import (
    clears,
    for_balance,
    gain_needed,
    pair_score,
    score_bar,
    sums_score,
)
from gputree.jit import adjustment, extension, inlined

PLACE_SHIFT = 32
MISSING_FLAG = 1 << 31
INDEX_MASK = MISSING_FLAG - 1
_ERROR_PER_STEP = 2e-15  # bounds the relative drift of a running sum of concentrations


class Amounts(NamedTuple):
    """`fixed_point.amounts_of` each entry."""

    weights: Array
    targets: Array  # [entry * outputs + output]


class Sweep(NamedTuple):
    """Entries `start` to `stop` of a list move left in turn. Cuts from `first_cut` on count."""

    start: int
    stop: int
    first_cut: int
    feature: int
    uses: int  # of this feature on the path to the node
    code: int  # of the choices that it finds, less their position in the list


@extension
def _store_outputs(rules: Rules, frame: Record, row: int, amounts: Amounts, index: int) -> None:
    for output in range(rules.n_outputs):
        target = target_in(rules, frame, row, amounts.weights[index], output, 0)
        amounts.targets[np.int64(index) * rules.n_outputs + output] = target


@inlined
def store_amounts(
    rules: Rules, frame: Record, entries: Entries, position: int, amounts: Amounts, index: int
) -> None:
    amounts.weights[index], target = amounts_of(rules, frame, entries, position)
    if has_outputs(rules):
        _store_outputs(rules, frame, entries.rows[position], amounts, index)
    else:
        amounts.targets[index] = target


@extension
def _add_outputs(rules: Rules, sums: Array, amounts: Amounts, index: int) -> None:
    weight, first = amounts.weights[index], np.int64(index) * rules.n_outputs
    for output in range(rules.n_outputs):
        channel, amount = term_of(rules, weight, output, amounts.targets[at(first + output)])
        sums[at(channel)] += amount


@inlined
def add_entry(rules: Rules, sums: Array, amounts: Amounts, index: int) -> None:
    sums[0] += amounts.weights[index]
    if len(sums) == 2:
        sums[1] += amounts.targets[index]
    elif has_outputs(rules):
        _add_outputs(rules, sums, amounts, index)
    else:
        sums[1 + amounts.targets[index]] += amounts.weights[index]


@inlined
def clear(sums: Array) -> None:
    for channel in range(len(sums)):
        sums[channel] = 0


@inlined
def gap_after(ranked: Array, position: int) -> int:
    return (ranked[at(position + 1)] >> PLACE_SHIFT) - (ranked[at(position)] >> PLACE_SHIFT)


@inlined
def offer(
    rules: Rules, ranked: Array, span: Sweep, position: int, score: float, best: Choice
) -> Choice:
    """The better of `best` and the cut after `position`."""
    if score < best.score:
        return best
    strength = tie_strength(rules, gap_after(ranked, position), span.uses)
    return better(rules, best, Choice(score, strength, span.code + position))


@inlined
def sweep(
    rules: Rules,
    node: Record,
    ranked: Array,
    span: Sweep,
    amounts: Amounts,
    sums: Sums,
    best: Choice,
) -> Choice:
    """The better of `best` and the span's cuts. `sums.left` is what precedes it, and is used up."""
    if has_outputs(rules):
        return _sweep_outputs(rules, node, ranked, span, amounts, sums, best)
    left, total = sums.left, sums.total
    if len(total) > 2:
        return _sweep_classes(rules, node, ranked, span, amounts, sums, best)
    left_weight, left_sum, weight, total_sum = left[0], left[1], total[0], total[1]
    bar = score_bar(rules, node, best.score, weight, total_sum)
    for position in range(span.start, span.stop):
        index = ranked[at(position)] & INDEX_MASK
        left_weight += amounts.weights[index]
        left_sum += amounts.targets[index]
        cut = Pair(left_weight, left_sum, weight, total_sum)
        if clears(rules, bar, cut) and position >= span.first_cut and gap_after(ranked, position):
            score = pair_score(rules, node, span.feature, cut)
            best = offer(rules, ranked, span, position, score, best)
            bar = score_bar(rules, node, best.score, weight, total_sum)
    return best


@inlined
def _sweep_classes(
    rules: Rules,
    node: Record,
    ranked: Array,
    span: Sweep,
    amounts: Amounts,
    sums: Sums,
    best: Choice,
) -> Choice:
    left, total = sums.left, sums.total
    left_weight, weight = left[0], total[0]
    # Both sides start too high by the most that rounding can lose, so the estimate is a bound.
    steps = span.stop - span.start + len(total)
    on_left = on_right = product(concentration(rules, weight), _ERROR_PER_STEP * steps)
    on_both = 0.0
    for channel in range(1, len(total)):
        on_left += concentration(rules, left[channel])
        on_right += concentration(rules, total[channel] - left[channel])
        on_both += concentration(rules, total[channel])
    node_purity = purity(rules, on_both, weight)
    for position in range(span.start, span.stop):
        index = ranked[at(position)] & INDEX_MASK
        moved, channel = amounts.weights[index], 1 + amounts.targets[index]
        before = left[at(channel)]
        rest = total[at(channel)] - before
        on_left += concentration(rules, before + moved) - concentration(rules, before)
        on_right += concentration(rules, rest - moved) - concentration(rules, rest)
        left[at(channel)] = before + moved
        left_weight += moved
        bound = purity(rules, on_left, left_weight) + purity(rules, on_right, weight - left_weight)
        needed = gain_needed(rules, node, weight, 0, best.score)
        may_win = bound - node_purity >= for_balance(rules, left_weight, weight, needed)
        if may_win and position >= span.first_cut and gap_after(ranked, position):
            left[0] = left_weight
            best = offer(rules, ranked, span, position, sums_score(rules, node, sums), best)
    return best


@adjustment
def _sweep_outputs(
    rules: Rules,
    node: Record,
    ranked: Array,
    span: Sweep,
    amounts: Amounts,
    sums: Sums,
    best: Choice,
) -> Choice:
    for position in range(span.start, span.stop):
        add_entry(rules, sums.left, amounts, ranked[at(position)] & INDEX_MASK)
        if position >= span.first_cut and gap_after(ranked, position):
            best = offer(rules, ranked, span, position, sums_score(rules, node, sums), best)
    return best
