"""Growing a small node's subtree from sorted lists, with any number of branches to a split.

`work.splits` holds BRANCH records, which are opened in the order in which they were made. Children
that share entries cannot lie side by side, so they stay closed, for a later batch.
"""

import math
from typing import NamedTuple

from gputree.engine.arithmetic import wide
from gputree.engine.classic.categories import number_branches, rate_categories
from gputree.engine.classic.records import UNUSED, Method
from gputree.engine.classic.thresholds import rate_thresholds
from gputree.engine.classic.trials import best_feature, open_cases, scale_of
from gputree.engine.criteria import Sums
from gputree.engine.lists import Subtree, count_known, is_constant, tally_list
from gputree.engine.records import COUNT, KEY, NONE, Array, Record, Rules
from gputree.engine.subtree import divide_by_bit, open_node, plant_root
from gputree.engine.sweep import INDEX_MASK, add_entry, clear
from gputree.jit import inlined


class Desk(NamedTuple):
    """One searching thread's own memory."""

    sums: Array  # two rows of sums
    tally: Array
    groups: Array  # a GROUP for each row of the tally


@inlined
def _write_leaf(branch: Record, parent: int, start: int, size: int, depth: int) -> None:
    branch.parent, branch.start, branch.size, branch.depth = parent, start, size, depth
    branch.feature = branch.low_row = branch.high_row = NONE
    branch.n_shared, branch.threshold, branch.gain, branch.ratio = 0, math.nan, 0.0, 0.0


@inlined
def plant(work: Subtree, root: Record) -> None:
    plant_root(work, root)
    _write_leaf(work.splits[0], NONE, 0, root.size, root.depth)


@inlined
def open_branch(rules: Rules, method: Method, work: Subtree, number: int) -> int:
    """Returns the length of the node's row of sums, or 0 if it stays closed."""
    branch, node = work.splits[number], work.stack[1]
    is_shared = number > 0 and work.splits[branch.parent].n_shared > 0
    if is_shared or branch.size < 2 or branch.depth >= rules.max_depth:
        return 0
    node.start, node.size, node.parent = branch.start, branch.size, branch.parent
    n_sums = open_node(rules, work, 1)
    total = work.total[:n_sums]
    return n_sums if open_cases(method, scale_of(rules, node, total), total) else 0


@inlined
def _count_tested(method: Method, ranked: Array) -> int:
    return count_known(ranked) if method.shares_missing else len(ranked)


@inlined
def _rate_list(
    rules: Rules,
    method: Method,
    work: Subtree,
    lists: Array,
    feature: int,
    n_sums: int,
    desk: Desk,
    trial: Record,
) -> int:
    """Fill the open node's TRIAL of one feature. Returns the rows that it left in the tally."""
    node, trial.code = work.stack[0], NONE
    total = work.total[:n_sums]
    scale, ranked = (
        scale_of(rules, node, total),
        lists[feature, node.start : node.start + node.size],
    )
    trial.cases = scale.weight / scale.case
    if is_constant(ranked) or method.n_categories[feature] == UNUSED:
        return 0
    left, known = desk.sums[0, :n_sums], desk.sums[1, :n_sums]
    n_known = _count_tested(method, ranked)
    clear(known)
    for position in range(n_known, len(ranked)):
        add_entry(rules, known, work.amounts, ranked[position] & INDEX_MASK)
    for channel in range(n_sums):
        known[channel] = total[channel] - known[channel]
    if method.n_categories[feature] == 0:
        sums = Sums(left, known, known, 0)
        rate_thresholds(rules, method, node, scale, ranked[:n_known], work.amounts, sums, trial)
        return 0
    count = tally_list(rules, work, ranked[:n_known], desk.tally, n_sums)
    rate_categories(method, scale, desk.tally[:count], known, desk.groups, trial)
    return count


@inlined
def rate_lists(
    rules: Rules,
    method: Method,
    work: Subtree,
    lists: Array,
    n_sums: int,
    desk: Desk,
    trials: Array,
    first: int,
    step: int,
) -> int:
    """Rate features `first`, `first + step`, ... Returns the rows in the last one's tally."""
    n_tallied = 0
    for feature in range(first, rules.n_features, step):
        n_tallied = _rate_list(rules, method, work, lists, feature, n_sums, desk, trials[feature])
    return n_tallied


@inlined
def _send(work: Subtree, run: Array, place: int, side: int) -> None:
    """Put a run of a list in its place in the order, and note its branch with every bit turned."""
    for position in range(len(run)):
        index = run[position] & INDEX_MASK
        work.order[place + position], work.goes_left[index] = index, ~side


@inlined
def _send_categories(work: Subtree, ranked: Array, tally: Array, children: Array) -> None:
    for child in children:
        child.size = 0
    for row in range(len(tally)):
        children[tally[row, KEY]].size += tally[row, COUNT]
    start = work.stack[0].start
    for child in children:
        child.start, start, child.size = start, start + child.size, 0
    start = 0
    for row in range(len(tally)):
        child, count = children[tally[row, KEY]], tally[row, COUNT]
        _send(work, ranked[start : start + count], child.start + child.size, tally[row, KEY])
        child.size, start = child.size + count, start + count


@inlined
def choose_test(method: Method, work: Subtree, trials: Array, number: int) -> int:
    """Returns the feature if it must be rated again for its tally, and else one past the last."""
    work.splits[number].feature = feature = best_feature(method, trials)
    return feature if feature != NONE and method.n_categories[feature] else len(trials)


@inlined
def split(
    method: Method,
    work: Subtree,
    lists: Array,
    trials: Array,
    desk: Desk,
    n_tallied: int,
    number: int,
    count: int,
) -> int:
    """Give node `number` its children, from number `count` on. Returns how many they are."""
    node, branch = work.stack[0], work.splits[number]
    if branch.feature == NONE:
        return 0
    ranked, trial = (
        lists[branch.feature, node.start : node.start + node.size],
        trials[branch.feature],
    )
    n_known, n_children = _count_tested(method, ranked), trial.code if n_tallied else 2
    branch.n_shared, branch.gain, branch.ratio = node.size - n_known, trial.gain, trial.ratio
    children = work.splits[count : count + n_children]
    for child in children:
        _write_leaf(child, number, 0, 0, branch.depth + 1)
    if n_tallied:
        number_branches(desk.tally[:n_tallied], desk.groups, n_children)
        _send_categories(work, ranked, desk.tally[:n_tallied], children)
    else:
        branch.low_row = work.entries.rows[ranked[trial.code] & INDEX_MASK]
        branch.high_row = work.entries.rows[ranked[trial.code + 1] & INDEX_MASK]
        for side in range(2):
            start, stop = (trial.code + 1, n_known) if side else (wide(0), trial.code + 1)
            children[side].start, children[side].size = node.start + start, stop - start
            _send(work, ranked[start:stop], node.start + start, side)
    _send(work, ranked[n_known:], node.start + n_known, 0)
    return n_children


@inlined
def divide(
    work: Subtree, lists: Array, number: int, n_children: int, spare: Array, first: int, step: int
) -> None:
    """Part some lists among a node's children: a radix sort by the numbers of their branches."""
    node, is_needed = work.stack[0], n_children > 0 and work.splits[number].n_shared == 0
    for feature in range(first, len(lists) if is_needed else 0, step):
        ranked = lists[feature, node.start : node.start + node.size]
        bit, n_parts = 0, 0 if is_constant(ranked) else n_children
        while 1 << bit < n_parts:
            divide_by_bit(ranked, work.goes_left, bit, spare)
            bit += 1
