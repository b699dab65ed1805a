"""Growing a small node's whole subtree by exact search.

Each feature's entries are sorted once. A split then divides every sorted list stably, so each
node's part of a list stays sorted. A backend repeats `open_node`, `search_node`, `record_split`,
`push_children` and `divide_list`; on a GPU the threads of a block share out the features.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, midpoint, unit_of
from gputree.engine.criteria import Choice, decode, encode, no_choice
from gputree.engine.draws import drawn_feature, hashed
from gputree.engine.fixed_point import amounts_of, raw_gain, raw_weight
from gputree.engine.records import MISSING_UNSEEN, NONE, Array, Entries, Record, Rules
from gputree.engine.sweep import (
    INDEX_MASK,
    MISSING_FLAG,
    PLACE_SHIFT,
    Amounts,
    Sweep,
    add_entry,
    sweep,
)
from gputree.jit import inlined
from gputree.table import Table, value_at

# A backend sorts items of `key << KEY_SHIFT | index`, whose keys are equal where the values are.
KEY_SHIFT = 13
ITEM_MASK = (1 << KEY_SHIFT) - 1
MAX_SUBTREE_ROWS = 6144  # one feature of them fills the 48 KB of shared memory that every GPU has
MISSING_KEY = (1 << 63 - KEY_SHIFT) - 1
STACK_DEPTH = KEY_SHIFT + 2  # the smaller child is taken first
_PLACE_STEPS = 2.0**15  # per unit of weight: places then stay below 2³¹


class Subtree(NamedTuple):
    """A subtree's working memory. Entries are numbered from its first."""

    entries: Entries
    amounts: Amounts  # in the open node's frame
    order: Array  # entry numbers, each node's contiguous
    goes_left: Array
    stack: Array  # NODE records: the open node, then those that wait
    total: Array  # the open node's row of sums, over the classes that it has
    class_index: Array  # each class's index among those
    uses: Array  # each feature's splits between the subtree's root and the open node
    splits: Array


def most_splits(rules: Rules, nodes: np.ndarray) -> np.ndarray:
    """An upper bound on the splits in each node's subtree."""
    by_depth = 1 << np.minimum(rules.max_depth - nodes["depth"], KEY_SHIFT)
    return np.minimum(nodes["size"] // rules.min_leaf, by_depth) - 1


@inlined
def may_split(rules: Rules, size: Array, depth: Array, low: Array, high: Array) -> Array:
    return (size >= rules.min_split) & (depth < rules.max_depth) & (low < high)


@inlined
def entries_of(rules: Rules, entries: Entries, root: Record) -> Entries:
    weights = entries.weights[root.start * rules.weighted :]
    return Entries(entries.rows[root.start :], entries.targets[root.start :], weights)


@inlined
def rank_list(rules: Rules, entries: Entries, root: Record, items: Array) -> None:
    """Turn sorted items into a sorted list. A place is twice the weight below a value's middle."""
    start = below = 0
    while start < len(items):
        key = items[at(start)] >> KEY_SHIFT
        stop = start + 1
        while stop < len(items) and items[at(stop)] >> KEY_SHIFT == key:
            stop += 1
        weight = stop - start
        if rules.weighted:
            weight = 0
            for position in range(start, stop):
                raw = entries.weights[items[position] & ITEM_MASK]
                weight += max(1, int(raw / unit_of(root.heaviest) * _PLACE_STEPS))
        head = 2 * below + weight << PLACE_SHIFT | (MISSING_FLAG if key == MISSING_KEY else 0)
        for position in range(start, stop):
            items[at(position)] = head | items[at(position)] & ITEM_MASK
        start, below = stop, below + weight


@inlined
def _place_node(node: Record, start: int, size: int, depth: int, seed: int, parent: int) -> None:
    node.start, node.size, node.depth, node.seed, node.parent = start, size, depth, seed, parent


@inlined
def _copy_node(source: Record, node: Record) -> None:
    _place_node(node, source.start, source.size, source.depth, source.seed, source.parent)
    node.branch = source.branch
    node.low, node.high, node.heaviest = source.low, source.high, source.heaviest


@inlined
def plant_root(work: Subtree, root: Record) -> None:
    """Leave one node waiting."""
    _copy_node(root, work.stack[1])
    work.stack[1].start = 0
    work.stack[1].parent = NONE
    for index in range(root.size):
        work.order[index] = index


@inlined
def open_node(rules: Rules, work: Subtree, waiting: int) -> int:
    """Open the last waiting node, in its own frame. Returns the length of its row of sums."""
    node = work.stack[0]
    _copy_node(work.stack[waiting], node)
    for feature in range(rules.n_features):
        work.uses[feature] = 0
    ancestor = node.parent
    while ancestor != NONE:
        work.uses[at(work.splits[at(ancestor)].feature)] += 1
        ancestor = work.splits[at(ancestor)].parent
    members, amounts = work.order[node.start : node.start + node.size], work.amounts
    for index in members:
        amounts.weights[index], amounts.targets[index] = amounts_of(
            rules, node, work.entries, index
        )
    n_sums = _renumber_classes(rules, work, members) if rules.n_classes > 2 else 2
    total = work.total[:n_sums]
    for channel in range(n_sums):
        total[channel] = 0
    for index in members:
        add_entry(total, amounts, index)
    return n_sums


@inlined
def _renumber_classes(rules: Rules, work: Subtree, members: Array) -> int:
    """Drop the classes that a node lacks. With two left, it takes the quicker two-class path."""
    amounts, class_index = work.amounts, work.class_index
    for label in range(rules.n_classes):
        class_index[label] = 0
    for index in members:
        class_index[amounts.targets[index]] = 1
    n_present = 0
    for label in range(rules.n_classes):
        class_index[label], n_present = n_present, n_present + class_index[label]
    for index in members:
        factor = amounts.weights[index] if n_present == 2 else 1
        amounts.targets[index] = class_index[amounts.targets[index]] * factor
    return 2 if n_present == 2 else 1 + n_present


@inlined
def is_constant(ranked: Array) -> bool:
    return ranked[0] >> PLACE_SHIFT == ranked[at(len(ranked) - 1)] >> PLACE_SHIFT


@inlined
def _count_known(ranked: Array) -> int:
    count = len(ranked)
    while ranked[at(count - 1)] & MISSING_FLAG:
        count -= 1
    return count


@inlined
def search_node(
    rules: Rules, work: Subtree, lists: Array, left: Array, first: int, step: int
) -> Choice:
    """The open node's best cut in draws `first`, `first + step`, ... `left` is scratch sums."""
    node, total = work.stack[0], work.total[: len(left)]
    start, size = node.start, node.size
    best = no_choice()
    for draw in range(first, rules.n_features, step):
        if draw >= rules.max_features and best.code != NONE:
            break
        feature = drawn_feature(rules, node.seed, draw)
        ranked = lists[feature, start : start + size]
        if is_constant(ranked):
            continue
        n_known = _count_known(ranked)
        for missing_left in range(2 if n_known < size else 1):
            n_before = missing_left * (size - n_known)
            for channel in range(len(left)):
                left[channel] = 0
            for position in range(size - n_before, size):
                add_entry(left, work.amounts, ranked[position] & INDEX_MASK)
            stop = max(0, min(n_known, size - rules.min_leaf - n_before))
            span = Sweep(
                0,
                stop,
                rules.min_leaf - 1 - n_before,
                work.uses[feature],
                encode(draw, missing_left),
            )
            best = sweep(rules, ranked, span, work.amounts, left, total, best)
    return best


@inlined
def record_split(
    rules: Rules,
    table: Table,
    work: Subtree,
    lists: Array,
    n_sums: int,
    best: Choice,
    split: Record,
) -> None:
    """Write the open node's split, and put its entries in their children's order."""
    node = work.stack[0]
    draw, missing_left, position = decode(best)
    feature = drawn_feature(rules, node.seed, draw)
    ranked = lists[feature, node.start : node.start + node.size]
    n_known = _count_known(ranked)
    split.feature, split.parent, split.branch = feature, node.parent, node.branch
    split.gain = raw_gain(rules, node, n_sums, best.gain)
    split.missing = missing_left if n_known < node.size else MISSING_UNSEEN
    split.left_size = position + 1 + missing_left * (node.size - n_known)
    split.threshold = math.inf
    if position + 1 < n_known:
        lower = value_at(table, work.entries.rows[ranked[position] & INDEX_MASK], feature)
        upper = value_at(table, work.entries.rows[ranked[position + 1] & INDEX_MASK], feature)
        split.threshold = midpoint(lower, upper)
    next_left, next_right = node.start, node.start + split.left_size
    for item in range(node.size):
        index = ranked[item] & INDEX_MASK
        goes_left = item <= position or (item >= n_known and missing_left == 1)
        work.goes_left[index] = goes_left
        work.order[at(next_left if goes_left else next_right)] = index
        next_left += goes_left
        next_right += not goes_left


@inlined
def is_worth_making(rules: Rules, work: Subtree, n_sums: int, best: Choice) -> bool:
    return best.code != NONE and raw_gain(rules, work.stack[0], n_sums, best.gain) >= rules.min_gain


@inlined
def push_children(rules: Rules, work: Subtree, waiting: int, left_size: int, parent: int) -> int:
    """Add those children of the open node that may split. Returns how many nodes then wait."""
    node = work.stack[0]
    for turn in range(2):
        branch = turn if 2 * left_size > node.size else 1 - turn
        start = node.start + branch * left_size
        size = node.size - left_size if branch else left_size
        low, high, heaviest = math.inf, -math.inf, 0.0
        for index in work.order[start : start + size]:
            low = min(low, work.entries.targets[index])
            high = max(high, work.entries.targets[index])
            heaviest = max(heaviest, raw_weight(rules, work.entries, index))
        if may_split(rules, size, node.depth + 1, low, high):
            waiting += 1
            child = work.stack[waiting]
            _place_node(child, start, size, node.depth + 1, hashed(node.seed, branch), parent)
            child.branch, child.low, child.high, child.heaviest = branch, low, high, heaviest
    return waiting


@inlined
def divide_list(ranked: Array, goes_left: Array, spare: Array) -> None:
    """Part a node's sorted list between its children, keeping the order."""
    if is_constant(ranked):  # then it is constant in the children too, and never read further
        return
    n_left = 0
    for position in range(len(ranked)):
        item = ranked[position]
        ranked[at(n_left)] = spare[at(position - n_left)] = item
        n_left += goes_left[item & INDEX_MASK]
    for position in range(len(ranked) - n_left):
        ranked[at(n_left + position)] = spare[position]
