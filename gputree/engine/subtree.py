"""Growing a small node's whole subtree by exact search.

Each feature's entries are sorted once. A split then divides every sorted list stably, so each
node's part of a list stays sorted. A backend repeats `open_node`, `search_node`, `record_split`,
`push_children` and `divide_list`; on a GPU the threads of a block share out the features.
"""

import math

import numpy as np

from gputree.engine.arithmetic import at, choose, unit_of, wide
from gputree.engine.choices import Choice, decode, is_too_late, no_choice
from gputree.engine.constraints import bound_child
from gputree.engine.criteria import Pair
from gputree.engine.draws import drawn_feature, hashed
from gputree.engine.fixed_point import count_sums, has_outputs, is_scaled, widened
from gputree.engine.lists import (
    Listed,
    Scratch,
    Subtree,
    apply_choice,
    is_constant,
    is_stopped,
    search_list,
)
from gputree.engine.records import NONE, SUMS, Array, Entries, Record, Rules
from gputree.engine.scores import needs_settling, settle
from gputree.engine.subsets import has_subsets, square_scale, square_term
from gputree.engine.sweep import (
    INDEX_MASK,
    MISSING_FLAG,
    PLACE_SHIFT,
    add_entry,
    clear,
    store_amounts,
)
from gputree.engine.table import Table
from gputree.jit import extension, inlined

# A backend sorts items of `key << KEY_SHIFT | index`, whose keys are equal where the values are.
KEY_SHIFT = 13
ITEM_MASK = (1 << KEY_SHIFT) - 1
MISSING_KEY = (1 << 63 - KEY_SHIFT) - 1
STACK_DEPTH = KEY_SHIFT + 2  # the smaller child is taken first
_PLACE_STEPS = 2.0**15  # per unit of weight


def tally_shape(rules: Rules, n_categories: np.ndarray, n_entries: int) -> tuple[int, int]:
    """Room for any feature's tally in a node of `n_entries`."""
    most = int(n_categories.max()) if rules.extras else 0
    return (min(most + 1, n_entries), SUMS + count_sums(rules)) if most else (1, 1)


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
def rooted_at(rules: Rules, memory: Subtree, root: Record, first_split: int) -> Subtree:
    """A thread's memory, for one of the subtrees that take it in turn."""
    _, amounts, order, goes_left, stack, total, class_index, uses, splits = memory
    own, splits = entries_of(rules, memory.entries, root), splits[first_split:]
    return Subtree(own, amounts, order, goes_left, stack, total, class_index, uses, splits)


@inlined
def place_weight(rules: Rules, entries: Entries, root: Record, index: int) -> int:
    """An entry's weight in the units of places, which stay below 2³¹."""
    if not rules.weighted:
        return 1
    steps = min(_PLACE_STEPS, 2.0**28 / root.size)
    return max(1, int(entries.weights[index] / unit_of(root.heaviest) * steps))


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
        if rules.weighted and not rules.first_wins:  # which needs no gaps
            weight = 0
            for position in range(start, stop):
                weight += place_weight(rules, entries, root, items[position] & ITEM_MASK)
        head = 2 * below + weight << PLACE_SHIFT | (MISSING_FLAG if key == MISSING_KEY else 0)
        for position in range(start, stop):
            items[at(position)] = head | items[at(position)] & ITEM_MASK
        start, below = stop, below + weight


@inlined
def _place_node(node: Record, start: int, size: int, depth: int, seed: int, parent: int) -> None:
    node.start, node.size, node.depth, node.seed, node.parent = start, size, depth, seed, parent


@inlined
def copy_node(source: Record, node: Record) -> None:
    _place_node(node, source.start, source.size, source.depth, source.seed, source.parent)
    node.branch, node.anchor = source.branch, source.anchor
    node.floor, node.ceiling = source.floor, source.ceiling
    node.low, node.high, node.heaviest = source.low, source.high, source.heaviest


@inlined
def plant_root(work: Subtree, root: Record) -> None:
    """Leave one node waiting."""
    copy_node(root, work.stack[1])
    work.stack[1].start = 0
    work.stack[0].parent = work.stack[1].parent = NONE
    clear(work.uses)
    for index in range(root.size):
        work.order[index] = index


@inlined
def _count_uses(rules: Rules, work: Subtree, sign: int) -> None:
    ancestor = NONE if rules.first_wins else work.stack[0].parent
    while ancestor != NONE:
        work.uses[at(work.splits[at(ancestor)].feature)] += sign
        ancestor = work.splits[at(ancestor)].parent


@extension
def _sum_squares(rules: Rules, work: Subtree, members: Array) -> None:
    squares, scale = 0, square_scale(rules)
    for index in members:
        for output in range(0 if rules.n_classes else rules.n_outputs):
            target = work.amounts.targets[wide(index) * rules.n_outputs + output]
            squares += square_term(rules, work.amounts.weights[index], target, scale)
    work.stack[0].squares = squares


@inlined
def open_node(rules: Rules, work: Subtree, waiting: int) -> int:
    """Open the last waiting node, in its own frame. Returns the length of its row of sums."""
    node = work.stack[0]
    _count_uses(rules, work, -1)
    copy_node(work.stack[waiting], node)
    _count_uses(rules, work, 1)
    members, amounts = work.order[node.start : node.start + node.size], work.amounts
    is_same_in_any_frame = 0 < rules.n_classes <= 2 and not (is_scaled(rules) or has_outputs(rules))
    for index in members[: 0 if is_same_in_any_frame and node.parent != NONE else node.size]:
        store_amounts(rules, node, work.entries, index, amounts, index)
    _sum_squares(rules, work, members)
    n_sums = 2
    if has_outputs(rules):
        n_sums = 1 + (rules.n_classes or rules.n_outputs)
    elif rules.n_classes > 2:
        n_sums = _renumber_classes(rules, work, members)
    total = work.total[:n_sums]
    clear(total)
    for index in members:
        add_entry(rules, total, amounts, index)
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
def is_decided(rules: Rules, node: Record, feature: int, best: Choice, draw: int) -> bool:
    """Every threshold between two entries has the same score, so no later draw can win."""
    is_own = best.code >> 33 == draw and not has_subsets(rules, feature)
    return node.size == 2 and rules.first_wins != 0 and is_own


@inlined
def search_node(
    rules: Rules, table: Table, work: Subtree, lists: Array, scratch: Scratch, first: int, step: int
) -> Choice:
    """The open node's best cut in draws `first`, `first + step`, ..."""
    node = work.stack[0]
    start, size = node.start, node.size
    best = no_choice()
    for draw in range(first, rules.n_features, step):
        if is_too_late(rules, best, draw) or is_stopped(scratch.stop):
            break
        feature = drawn_feature(rules, node.seed, draw)
        ranked = lists[feature, start : start + size]
        if not is_constant(ranked):
            listed = Listed(ranked, feature, draw, NONE, 0)
            best = search_list(rules, table, work, listed, scratch, best)
            if is_decided(rules, node, feature, best, draw):
                break
    return best


@extension
def _settle_split(rules: Rules, work: Subtree, split: Record) -> None:
    if needs_settling(rules, split.feature):
        node = work.stack[0]
        left_weight = left_sum = 0
        for index in work.order[node.start : node.start + split.left_size]:
            left_weight += work.amounts.weights[index]
            left_sum += work.amounts.targets[index]
        pair = Pair(left_weight, left_sum, work.total[0], work.total[1])
        split.gain, node.middle = settle(rules, node, pair, split.gain)


@inlined
def order_children(rules: Rules, work: Subtree, ranked: Array, split: Record) -> None:
    """Finish a split whose `goes_left` is filled, and put its entries in their children's order."""
    node = work.stack[0]
    split.parent, split.branch = node.parent, node.branch
    next_left, next_right = node.start, node.start + split.left_size
    for item in ranked:
        goes_left = work.goes_left[item & INDEX_MASK]
        work.order[at(choose(goes_left != 0, next_left, next_right))] = item & INDEX_MASK
        next_left += goes_left
        next_right += 1 - goes_left
    _settle_split(rules, work, split)


@inlined
def record_choice(
    rules: Rules,
    table: Table,
    work: Subtree,
    ranked: Array,
    scratch: Scratch,
    best: Choice,
    split: Record,
) -> bool:
    """Finish a split whose feature has the list `ranked`. Returns whether it is worth making."""
    apply_choice(rules, table, work, ranked, scratch, best, split)
    order_children(rules, work, ranked, split)
    return split.gain >= rules.min_gain


@inlined
def record_split(
    rules: Rules,
    table: Table,
    work: Subtree,
    lists: Array,
    scratch: Scratch,
    best: Choice,
    count: int,
) -> bool:
    """Write the open node's split as number `count`. Returns whether it is worth making."""
    if best.code == NONE:
        return False
    node, split = work.stack[0], work.splits[count]
    split.feature = drawn_feature(rules, node.seed, decode(best)[0])
    ranked = lists[split.feature, node.start : node.start + node.size]
    return record_choice(rules, table, work, ranked, scratch, best, split)


@inlined
def push_children(rules: Rules, work: Subtree, waiting: int, parent: int) -> int:
    """Add those children of split `parent` that may split. Returns how many nodes then wait."""
    node, split = work.stack[0], work.splits[parent]
    left_size = wide(split.left_size)
    for turn in range(2):
        branch = turn if 2 * left_size > node.size else 1 - turn
        start = node.start + branch * left_size
        size = node.size - left_size if branch else left_size
        anchor, extent = work.entries.rows[work.order[start]], (math.inf, -math.inf, 0.0)
        for index in work.order[start : start + size]:
            extent = widened(rules, work.entries, index, anchor, extent)
        if may_split(rules, size, node.depth + 1, extent[0], extent[1]):
            waiting += 1
            child = work.stack[waiting]
            _place_node(child, start, size, node.depth + 1, hashed(node.seed, branch), parent)
            child.low, child.high, child.heaviest = extent
            child.branch, child.anchor = branch, anchor
            bound_child(rules, node, split.feature, node.middle, child)
    return waiting


@inlined
def divide_list(ranked: Array, goes_left: Array, spare: Array) -> None:
    """Part a node's sorted list between its children, keeping the order."""
    if not is_constant(ranked):  # else it is constant in the children too, and never read further
        divide_by_bit(ranked, goes_left, 0, spare)


@inlined
def divide_by_bit(ranked: Array, goes_left: Array, bit: int, spare: Array) -> None:
    n_left = 0
    for position in range(len(ranked)):
        item = ranked[position]
        ranked[at(n_left)] = spare[at(position - n_left)] = item
        n_left += wide(goes_left[item & INDEX_MASK]) >> bit & 1
    for position in range(len(ranked) - n_left):
        ranked[at(n_left + position)] = spare[position]
