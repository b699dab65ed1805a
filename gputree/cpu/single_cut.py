"""Features that offer a small node only one cut, which is scored without sorting.

They have just two values there, or the splitter is random.
"""

import math

from gputree.engine.arithmetic import LAST_INTEGER, at, from_bits, ordered_bits
from gputree.engine.choices import Choice, better, encode
from gputree.engine.criteria import Sums, pair_in
from gputree.engine.draws import cut_seed, hashed_below, hashed_between
from gputree.engine.lists import Listed, Scratch, Subtree
from gputree.engine.records import Array, Rules
from gputree.engine.scores import pair_score, sums_score
from gputree.engine.subsets import has_subsets
from gputree.engine.sweep import add_entry, clear
from gputree.jit import inlined


@inlined
def _value_of(key: int) -> float:
    return from_bits(key ^ (key >> 63 & LAST_INTEGER))


@inlined
def _extremes(values: Array) -> tuple[float, float, int]:
    """The lowest and the highest known value, and how many are missing. Integers vectorize."""
    low, high, n_missing = LAST_INTEGER, -LAST_INTEGER, 0
    for position in range(len(values)):
        key = ordered_bits(values[position])
        low, high = min(low, key), max(high, -LAST_INTEGER if key == LAST_INTEGER else key)
        n_missing += key == LAST_INTEGER
    return _value_of(low), _value_of(high), n_missing


@inlined
def _has_more_values(values: Array, low: float, high: float) -> bool:
    """Missing ones count."""
    count = 0
    for position in range(len(values)):
        count += (values[position] != low) & (values[position] != high)
    return count > 0


@inlined
def try_without_sorting(
    rules: Rules, work: Subtree, values: Array, listed: Listed, scratch: Scratch, best: Choice
) -> tuple[bool, Choice]:
    """Whether the feature needs a sorted list after all, and the better of `best` and its cut.

    `values` are those of the open node's entries. `listed.ranked` is only room.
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
    elif _has_more_values(values, low, high):
        return True, best
    lefts, members, n_left = listed.ranked, work.order[node.start : node.start + node.size], 0
    for position in range(len(values)):
        lefts[at(n_left)], value = members[position], values[position]
        n_left += (value <= threshold) | (math.isnan(value) & (missing_left != 0))
    if min(n_left, len(values) - n_left) < rules.min_leaf:
        return False, best
    total = work.total[: len(scratch.left)]
    sums = Sums(scratch.left, total, total, 0)
    _add_entries(rules, work, lefts[:n_left], sums.left)
    if len(total) == 2:
        score = pair_score(rules, node, listed.feature, pair_in(sums, 1))
    else:
        score = sums_score(rules, node, sums)
    code = encode(listed.draw, missing_left) + n_left - missing_left * n_missing - 1
    return False, best if score < best.score else better(rules, best, Choice(score, 1, code))


@inlined
def _add_entries(rules: Rules, work: Subtree, indices: Array, sums: Array) -> None:
    clear(sums)
    if len(sums) > 2:
        for position in range(len(indices)):
            add_entry(rules, sums, work.amounts, at(indices[position]))
        return
    weight = target = 0  # in registers
    for position in range(len(indices)):
        weight += work.amounts.weights[at(indices[position])]
        target += work.amounts.targets[at(indices[position])]
    sums[0], sums[1] = weight, target
