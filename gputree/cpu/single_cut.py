"""Features that offer a small node only one cut, which is scored without sorting.

They have just two values there, or the splitter is random.
"""

import math

from gputree.engine.arithmetic import LAST_INTEGER, at, from_ordered_bits, ordered_bits, wide
from gputree.engine.choices import Choice, better, encode
from gputree.engine.criteria import Pair, Sums
from gputree.engine.draws import cut_seed, hashed_below, hashed_between
from gputree.engine.lists import Listed, Scratch, Subtree
from gputree.engine.records import Array, Rules
from gputree.engine.scores import pair_score, sums_score
from gputree.engine.subsets import has_subsets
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
    threshold, missing_left = low, 0
    if rules.is_random:  # as in `lists.drawn_cut`
        seed = cut_seed(node.seed, listed.feature)
        threshold = hashed_between(seed, 0, low, high)
        missing_left = hashed_below(seed, 1, 2) if n_missing and low < high else 0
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
