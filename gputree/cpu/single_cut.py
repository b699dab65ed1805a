"""Features that offer a small node only one cut, which is scored and made without sorting.

They have just two values there, or the splitter is random.
"""

import math

from gputree.engine.arithmetic import (
    LAST_INTEGER,
    at,
    from_ordered_bits,
    is_fragile,
    midpoint,
    ordered_bits,
    wide,
)
from gputree.engine.choices import Choice, better, encode
from gputree.engine.criteria import Pair, Sums
from gputree.engine.draws import cut_seed, hashed_below, hashed_between
from gputree.engine.fixed_point import raw_gain
from gputree.engine.lists import Listed, Scratch, Subtree
from gputree.engine.partition import copy_into
from gputree.engine.records import MISSING_UNSEEN, Array, Record, Rules
from gputree.engine.scores import pair_score, sums_score
from gputree.engine.subsets import has_subsets
from gputree.engine.subtree import finish_split
from gputree.engine.sweep import Amounts, add_entry, clear
from gputree.jit import inlined


@inlined
def _extremes(values: Array) -> tuple[float, float, int]:
    """The lowest and the highest known value, and how many are missing. Integers vectorize."""
    low, high, n_missing = LAST_INTEGER, -LAST_INTEGER, 0
    for position in range(len(values)):
        key = ordered_bits(values[position])
        low, high = min(low, key), max(high, -LAST_INTEGER if key == LAST_INTEGER else key)
        n_missing += key == LAST_INTEGER
    return from_ordered_bits(low), from_ordered_bits(high), n_missing


@inlined
def _cut_in(
    rules: Rules, node: Record, feature: int, low: float, high: float, n_missing: int
) -> tuple[float, int]:
    """The highest value that goes left, and whether missing ones do. See `lists.drawn_cut`."""
    if not rules.is_random:
        return low, 0
    seed = cut_seed(node.seed, feature)
    missing_left = hashed_below(seed, 1, 2) if n_missing and low < high else 0
    return hashed_between(seed, 0, low, high), missing_left


@inlined
def try_without_sorting(
    rules: Rules,
    work: Subtree,
    values: Array,
    amounts: Amounts,
    listed: Listed,
    scratch: Scratch,
    best: Choice,
) -> tuple[bool, Choice]:
    """Whether the feature needs a sorted list after all, and the better of `best` and its cut.

    `values` and `amounts` are those of the open node's entries. `listed.ranked` is only room.
    """
    is_varied = len(values) > 2 and values[0] != values[1] != values[2] != values[0]
    if has_subsets(rules, listed.feature) or (is_varied and not rules.is_random):
        return True, best
    node, (low, high, n_missing) = work.stack[0], _extremes(values)
    if n_missing == len(values) or (low == high and n_missing == 0):
        return False, best
    threshold, missing_left = _cut_in(rules, node, listed.feature, low, high, n_missing)
    total, cut = work.total[: len(scratch.left)], (threshold, missing_left != 0)
    n_left, n_highest, weight, target = _add_lefts(values, amounts, cut, high)
    if not rules.is_random and n_left + n_highest < len(values):  # missing values count as more
        return True, best
    if min(n_left, len(values) - n_left) < rules.min_leaf:
        return False, best
    if len(total) == 2:
        score = pair_score(rules, node, listed.feature, Pair(weight, target, total[0], total[1]))
    else:
        _add_classes(rules, work, values, cut, listed.ranked, scratch.left)
        score = sums_score(rules, node, Sums(scratch.left, total, total, 0))
    code = encode(listed.draw, missing_left) + n_left - missing_left * n_missing - 1
    return False, best if score < best.score else better(rules, best, Choice(score, 1, code))


@inlined
def record_without_sorting(
    rules: Rules,
    work: Subtree,
    values: Array,
    spare: Array,
    n_sums: int,
    best: Choice,
    split: Record,
) -> bool:
    """As `subtree.record_choice`, but that the children's entries are left in no order."""
    node, (low, high, n_missing) = work.stack[0], _extremes(values)
    threshold, missing_left = _cut_in(rules, node, wide(split.feature), low, high, n_missing)
    members, n_left, last = work.order[node.start :], 0, ordered_bits(threshold + 0.0)
    below, above = -LAST_INTEGER, LAST_INTEGER
    for position in range(len(values)):
        key = ordered_bits(values[position])
        below = max(below, key if key <= last else -LAST_INTEGER)
        above = min(above, key if key > last else LAST_INTEGER)
    for position in range(len(values)):
        members[at(n_left)] = spare[at(position - n_left)] = members[position]
        n_left += _goes_left(values[position], (threshold, missing_left != 0))
    copy_into(spare[: len(values) - n_left], members[n_left:])
    split.threshold, split.is_fragile, split.left_size = math.inf, False, n_left
    if above != LAST_INTEGER:
        lower, upper = from_ordered_bits(below), from_ordered_bits(above)
        split.threshold = threshold if rules.is_random else midpoint(lower, upper)
        split.is_fragile = is_fragile(lower, split.threshold, upper)
    split.gain = raw_gain(rules, node, n_sums, best.score)
    split.missing = missing_left if n_missing else MISSING_UNSEEN
    finish_split(rules, work, split)
    return split.gain >= rules.min_gain


@inlined
def _goes_left(value: float, cut: tuple[float, bool]) -> bool:
    return (value <= cut[0]) | (math.isnan(value) & cut[1])


@inlined
def _add_lefts(values: Array, amounts: Amounts, cut: tuple[float, bool], high: float) -> tuple:
    """How many go left, how many others equal `high`, and the left side's pair of sums."""
    n_left = n_highest = weight = target = 0
    for position in range(len(values)):
        mask = -wide(_goes_left(values[position], cut))
        n_left, n_highest = n_left - mask, n_highest + (wide(values[position] == high) & ~mask)
        weight += amounts.weights[position] & mask
        target += amounts.targets[position] & mask
    return n_left, n_highest, weight, target


@inlined
def _add_classes(
    rules: Rules, work: Subtree, values: Array, cut: tuple[float, bool], lefts: Array, sums: Array
) -> None:
    """The left side's longer row of sums."""
    members, n_left = work.order[work.stack[0].start :], 0
    for position in range(len(values)):
        lefts[at(n_left)] = members[position]
        n_left += _goes_left(values[position], cut)
    clear(sums)
    for position in range(n_left):
        add_entry(rules, sums, work.amounts, at(lefts[position]))
