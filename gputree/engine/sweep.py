"""Exact search: walk a node's entries in the order of one feature, trying every cut.

A *sorted list* holds one int64 per entry:

    bits 32-62  place: equal for equal values, rising with the value
    bit  31     set for a missing value, which sorts last
    bits 0-30   the entry's index in `Amounts`

The difference between two neighbours' places is the gap that breaks ties.
"""

from typing import NamedTuple

from gputree.engine.arithmetic import at, product, read_ahead, wide
from gputree.engine.choices import Choice, better, tie_strength
from gputree.engine.criteria import Pair, Sums, concentration, purity
from gputree.engine.fixed_point import amounts_of, has_outputs, is_scaled, target_in, term_of
from gputree.engine.records import GINI, Array, Entries, Record, Rules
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
_COUNTS_MARGIN = 1e-11  # exact sums leave only the rounding of the gain itself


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
        amounts.targets[wide(index) * rules.n_outputs + output] = target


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
    weight, first = amounts.weights[index], wide(index) * rules.n_outputs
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
def reach(ranked: Array, amounts: Amounts, start: int, stop: int, step: int, weight: int) -> int:
    """The first position at which the entries from `start` on make `weight`, or else `stop`."""
    position = start
    while position != stop:
        weight -= amounts.weights[ranked[at(position)] & INDEX_MASK]
        if weight <= 0:
            break
        position += step
    return position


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
        read_ahead(ranked, position)
        index = ranked[at(position)] & INDEX_MASK
        left_weight += amounts.weights[index]
        left_sum += amounts.targets[index]
        cut = Pair(left_weight, left_sum, weight, total_sum)
        if clears(rules, bar, cut) and position >= span.first_cut and gap_after(ranked, position):
            score = pair_score(rules, node, span.feature, cut)
            best = offer(rules, ranked, span, position, score, best)
            bar = score_bar(rules, node, best.score, weight, total_sum)
    return best


class _Progress(NamedTuple):
    """A sweep among many classes: the entry last moved, and each side's summed concentrations."""

    position: int
    on_left: float
    on_right: float


@inlined
def _advance(
    rules: Rules,
    ranked: Array,
    stop: int,
    amounts: Amounts,
    sums: Sums,
    floor: tuple[float, float],
    progress: _Progress,
) -> _Progress:
    """Move entries left until a cut's purities may exceed the node's by the gain that is needed."""
    (node_purity, needed), (position, on_left, on_right) = floor, progress
    left, total = sums.left, sums.total
    left_weight, weight = left[0], total[0]
    position += 1
    while position < stop:
        read_ahead(ranked, position)
        index = ranked[at(position)] & INDEX_MASK
        moved, channel = amounts.weights[index], 1 + amounts.targets[index]
        before = left[at(channel)]
        rest = total[at(channel)] - before
        on_left += concentration(rules, before + moved) - concentration(rules, before)
        on_right += concentration(rules, rest - moved) - concentration(rules, rest)
        left[at(channel)] = before + moved
        left_weight += moved
        bound = purity(rules, on_left, left_weight) + purity(rules, on_right, weight - left_weight)
        if bound - node_purity >= for_balance(rules, left_weight, weight, needed):
            break
        position += 1
    left[0] = left_weight
    return _Progress(position, on_left, on_right)


@inlined
def _advance_counts(
    rules: Rules,
    ranked: Array,
    stop: int,
    amounts: Amounts,
    sums: Sums,
    least: float,
    progress: _Progress,
) -> _Progress:
    """`_advance` for Gini on whole rows, where the steps are integers and need no division."""
    left, total, position = sums.left, sums.total, progress.position + 1
    on_left, on_right = int(progress.on_left), int(progress.on_right)
    n_left, n_right = float(left[0]), float(total[0] - left[0])
    while position < stop:
        read_ahead(ranked, position)
        index = ranked[at(position)] & INDEX_MASK
        channel = at(1 + amounts.targets[index])
        moved = amounts.weights[index] if rules.weighted else 1
        left[channel] = count = left[channel] + moved
        on_left += moved * (2 * count - moved)
        on_right -= moved * (2 * (total[channel] - count) + moved)
        n_left, n_right = n_left + float(moved), n_right - float(moved)
        purities = product(float(on_left), n_right) + product(float(on_right), n_left)
        if purities >= least * n_left * n_right:
            break
        position += 1
    left[0] = int(n_left)
    return _Progress(position, float(on_left), float(on_right))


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
    # Both sides start too high by the most that rounding can lose, so the estimate is a bound.
    steps = span.stop - span.start + len(total)
    on_left = on_right = product(concentration(rules, total[0]), _ERROR_PER_STEP * steps)
    on_both = 0.0
    for channel in range(1, len(total)):
        on_left += concentration(rules, left[channel])
        on_right += concentration(rules, total[channel] - left[channel])
        on_both += concentration(rules, total[channel])
    node_purity = purity(rules, on_both, total[0])
    # The weightless item that stands for a sparse list's zeros can only start a span.
    are_counts = rules.criterion == GINI and not is_scaled(rules) and span.start < span.stop
    are_counts = are_counts and amounts.weights[ranked[at(span.start)] & INDEX_MASK] > 0
    progress = _Progress(span.start - 1, on_left, on_right)
    while True:
        needed = gain_needed(rules, node, total[0], 0, best.score)
        if are_counts:
            least = product(node_purity + needed, 1.0 - _COUNTS_MARGIN)
            progress = _advance_counts(rules, ranked, span.stop, amounts, sums, least, progress)
        else:
            floor = node_purity, needed
            progress = _advance(rules, ranked, span.stop, amounts, sums, floor, progress)
        position = progress.position
        if position >= span.stop:
            return best
        if position >= span.first_cut and gap_after(ranked, position):
            best = offer(rules, ranked, span, position, sums_score(rules, node, sums), best)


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
