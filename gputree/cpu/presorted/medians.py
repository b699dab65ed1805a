"""Absolute error: the distance from its median of every prefix and suffix of a list.

A node's entries are linked in the order of their targets. Taking them out one at a time moves the
median a step or two, so a sweep needs no heap.
"""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, wide
from gputree.engine.choices import Choice, better, encode
from gputree.engine.constraints import is_heavy_enough, is_monotonic, keeps_order, middle_of
from gputree.engine.criteria import Pair, imbalance
from gputree.engine.fixed_point import raw_gain
from gputree.engine.lists import (
    Listed,
    Scratch,
    Subtree,
    drawn_cut,
    every_cut,
    send_subset,
    subset_choice,
    subset_of,
)
from gputree.engine.records import ABSOLUTE_ERROR, Array, Entries, Record, Rules
from gputree.engine.scores import TIE_BREAK
from gputree.engine.subsets import Subset, has_subsets
from gputree.engine.subtree import divide_list
from gputree.engine.sweep import INDEX_MASK, PLACE_SHIFT, Sweep, gap_after, offer
from gputree.engine.table import Table
from gputree.jit import adjustment, extension, inlined

_WEIGHT, _AMOUNT = range(2)
_BELOW, _ABOVE = range(2)


class Medians(NamedTuple):
    by_target: Array  # [output]: a sorted list of targets, divided as the features' are
    ranks: Array  # [output, entry]: its place in its node's part of that list
    amounts: Array  # [output, place in that list, weight or amount]
    # One searching thread's own.
    links: Array  # [1 + rank, below or above]
    errors: Array  # [side, its size]
    medians: Array  # [side, its size]


def sort_targets(rules: Rules, entries: Entries) -> Medians:
    """The part that threads share, which is empty under other criteria."""
    targets = np.empty((0, 0))
    if rules.criterion == ABSOLUTE_ERROR:
        is_single = rules.n_outputs == 1
        targets = entries.targets[None] if is_single else rules.extras.outputs[entries.rows].T
    order = np.ascontiguousarray(targets).argsort(kind="stable")
    order |= np.arange(order.shape[1]) << PLACE_SHIFT
    amounts = np.empty((*order.shape, 2), np.int64)
    return Medians(order, np.empty(order.shape, np.int32), amounts, None, None, None)


def with_room(shared: Medians, size: int) -> Medians:
    errors, medians = np.empty((2, 2, size + 1))
    return shared._replace(links=np.empty((size + 2, 2), np.int32), errors=errors, medians=medians)


@extension
def uses_medians(rules: Rules) -> bool:
    return rules.criterion == ABSOLUTE_ERROR


@extension
def rank_targets(rules: Rules, work: Subtree, memory: Medians) -> None:
    node = work.stack[0]
    for output in range(len(memory.by_target)):
        for rank in range(node.size):
            index = memory.by_target[output, node.start + rank] & INDEX_MASK
            memory.ranks[output, index] = rank
            own = memory.amounts[output, node.start + rank]
            own[_WEIGHT] = work.amounts.weights[index]
            own[_AMOUNT] = work.amounts.targets[index * rules.n_outputs + output]


@extension
def divide_targets(_rules: Rules, work: Subtree, memory: Medians, spare: Array) -> None:
    node = work.stack[0]
    for output in range(len(memory.by_target)):
        own = memory.by_target[output, node.start : node.start + node.size]
        divide_list(own, work.goes_left, spare)


@inlined
def _shrink(
    work: Subtree, memory: Medians, ranked: Array, shift: int, output: int, side: int, notes: bool
) -> None:
    """Add up the errors of one side, as it loses the list's entries one by one.

    The list starts at `shift`, and wraps around. With `notes`, the medians are kept too.
    """
    node, links, size = work.stack[0], memory.links, len(ranked)
    amounts, ranks = memory.amounts[output, node.start :], memory.ranks[output]
    for rank in range(size):
        links[rank + 1, _BELOW], links[rank + 1, _ABOVE] = rank - 1, rank + 1
    weight, total = work.total[0], work.total[1 + output]
    pivot = weight_below = sum_below = 0
    for count in range(size, 0, -1):
        while 2 * (weight_below + amounts[at(pivot), _WEIGHT]) < weight:
            weight_below += amounts[at(pivot), _WEIGHT]
            sum_below += amounts[at(pivot), _AMOUNT]
            pivot = wide(links[at(pivot + 1), _ABOVE])
        while 2 * weight_below >= weight:
            pivot = wide(links[at(pivot + 1), _BELOW])
            weight_below -= amounts[at(pivot), _WEIGHT]
            sum_below -= amounts[at(pivot), _AMOUNT]
        median = amounts[at(pivot), _AMOUNT] / amounts[at(pivot), _WEIGHT]
        memory.errors[side, at(count)] += (
            total - 2 * sum_below - median * (weight - 2 * weight_below)
        )
        if notes:
            is_even = 2 * (weight_below + amounts[pivot, _WEIGHT]) == weight
            memory.medians[side, count] = 0.0
            for rank in (pivot, wide(links[pivot + 1, _ABOVE]) if is_even else pivot):
                index = memory.by_target[output, node.start + rank] & INDEX_MASK
                memory.medians[side, count] += work.entries.targets[index] / 2
        position = shift + (size - count if side else count - 1)
        gone = ranks[ranked[at(position - size * (position >= size))] & INDEX_MASK]
        below, above = links[at(gone + 1), _BELOW], links[at(gone + 1), _ABOVE]
        links[at(below + 1), _ABOVE], links[at(above + 1), _BELOW] = above, below
        weight, total = weight - amounts[at(gone), _WEIGHT], total - amounts[at(gone), _AMOUNT]
        if gone == pivot and above < size:
            pivot = wide(above)
        elif gone <= pivot and count > 1:
            passed = gone if gone < pivot else below
            pivot = pivot if gone < pivot else wide(below)
            weight_below -= amounts[at(passed), _WEIGHT]
            sum_below -= amounts[at(passed), _AMOUNT]


@inlined
def _measure(
    rules: Rules, work: Subtree, memory: Medians, ranked: Array, shift: int, notes: bool
) -> None:
    for side in range(2):
        for count in range(len(ranked) + 1):
            memory.errors[side, count] = 0.0
        for output in range(rules.n_outputs):
            _shrink(work, memory, ranked, shift, output, side, notes)


@inlined
def _gain(memory: Medians, left_size: int, size: int) -> float:
    errors = memory.errors
    return max(0.0, errors[0, size] - (errors[0, at(left_size)] + errors[1, at(size - left_size)]))


@adjustment
def search_medians(
    rules: Rules,
    table: Table,
    work: Subtree,
    memory: Medians,
    listed: Listed,
    scratch: Scratch,
    spare: Array,
    best: Choice,
) -> Choice:
    """As `search_list`, for a whole list that it may reorder. This uses up `goes_left`."""
    node, ranked, feature, size = work.stack[0], listed.ranked, listed.feature, len(listed.ranked)
    if has_subsets(rules, feature):  # the subset that suits squared error is the one to be judged
        subset, n_present = subset_of(rules, work, listed, scratch, best.score)
        if subset.n_left == 0:
            return best
        unscored = subset_choice(rules, work, listed, Subset(1, 1.0, subset.credit), n_present)
        left_size = send_subset(work, ranked, scratch.tally[:n_present], subset.n_left)
        divide_list(ranked, work.goes_left, spare)
        _measure(rules, work, memory, ranked, 0, False)
        score = unscored.score * _gain(memory, left_size, size)
        return better(rules, best, Choice(score, unscored.gap, unscored.code))
    every, is_ordered = every_cut(ranked), is_monotonic(rules, feature)
    allowed, n_known = drawn_cut(rules, table, work, listed, every), every.stop
    for missing_left in range(allowed.first_side, allowed.stop_side):
        shift, n_before = n_known * missing_left, (size - n_known) * missing_left
        _measure(rules, work, memory, ranked, shift, is_ordered)
        span = Sweep(0, 0, 0, feature, work.uses[feature], encode(listed.draw, missing_left))
        left_weight = left_sum = 0
        for position in range(-n_before, min(allowed.stop, size - rules.min_leaf - n_before)):
            index, left_size = ranked[position] & INDEX_MASK, n_before + position + 1
            left_weight += work.amounts.weights[index]
            left_sum += work.amounts.targets[index * rules.n_outputs]
            if (
                position < allowed.first
                or left_size < rules.min_leaf
                or not gap_after(ranked, position)
            ):
                continue
            cut = Pair(left_weight, left_sum, work.total[0], work.total[1])
            score = _gain(memory, left_size, size) + abs(imbalance(cut)) / cut.weight * TIE_BREAK
            if score < best.score or not is_heavy_enough(rules, node, left_weight, cut.weight):
                continue
            left, right = memory.medians[0, left_size], memory.medians[1, size - left_size]
            if not is_ordered or keeps_order(rules, node, feature, left, right):
                best = offer(rules, ranked, span, position, score, best)
    return best


@extension
def settle_medians(rules: Rules, work: Subtree, memory: Medians, split: Record) -> None:
    """Give a split whose children are in order its true gain, and the bound between them."""
    if uses_medians(rules):
        node = work.stack[0]
        members = work.order[node.start : node.start + node.size]
        _measure(rules, work, memory, members, 0, is_monotonic(rules, split.feature))
        split.gain = raw_gain(rules, node, 2, _gain(memory, split.left_size, node.size))
        left = memory.medians[0, split.left_size]
        right = memory.medians[1, node.size - split.left_size]
        node.middle = middle_of(node.floor, node.ceiling, left, right)
