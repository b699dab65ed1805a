"""Growing a small node's whole subtree by exact search.

Each feature's entries are sorted once. A split then divides every sorted list stably, so each
node's part of a list stays sorted. A CPU thread repeats `open_node`, `search_node`, `record_split`,
`push_children` and `divide_list`. The threads of a GPU's block share out the steps of those.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, choose, read_ahead, unit_of, wide
from gputree.engine.choices import Choice, decode, is_too_late, no_choice
from gputree.engine.constraints import bound_child
from gputree.engine.criteria import Pair
from gputree.engine.draws import drawn_feature, hashed
from gputree.engine.fixed_point import count_sums, has_outputs, is_scaled, widened
from gputree.engine.lists import (
    Listed,
    Scratch,
    Subtree,
    describe_choice,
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
        read_ahead(items, start)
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
def sum_squares(rules: Rules, work: Subtree, members: Array) -> None:
    squares, scale = 0, square_scale(rules)
    for index in members:
        for output in range(0 if rules.n_classes else rules.n_outputs):
            target = work.amounts.targets[wide(index) * rules.n_outputs + output]
            squares += square_term(rules, work.amounts.weights[index], target, scale)
    work.stack[0].squares = squares


@inlined
def store_members(rules: Rules, work: Subtree, members: Array) -> None:
    """Give some of the open node's entries their amounts in its frame."""
    node = work.stack[0]
    is_same_in_any_frame = 0 < rules.n_classes <= 2 and not (is_scaled(rules) or has_outputs(rules))
    for index in members[: 0 if is_same_in_any_frame and node.parent != NONE else len(members)]:
        store_amounts(rules, node, work.entries, index, work.amounts, index)


@inlined
def drops_classes(rules: Rules) -> bool:
    """Whether a node's sums leave out the classes that it lacks."""
    return rules.n_classes > 2 and not has_outputs(rules)


@inlined
def mark_classes(work: Subtree, members: Array) -> None:
    for index in members:
        work.class_index[work.amounts.targets[index]] = 1


@inlined
def number_classes(rules: Rules, work: Subtree) -> int:
    """Turn the marks into indices. Returns how many there are."""
    n_present = 0
    for label in range(rules.n_classes):
        work.class_index[label], n_present = n_present, n_present + work.class_index[label]
    return n_present


@inlined
def add_members(rules: Rules, work: Subtree, members: Array, n_present: int, sums: Array) -> int:
    """Sum them, and return the sums' length. A node of two classes takes the two-class path."""
    amounts, n_sums = work.amounts, 1 + n_present if n_present > 2 else 2
    if has_outputs(rules):
        n_sums = 1 + (rules.n_classes or rules.n_outputs)
    for index in members[: len(members) if n_present else 0]:
        factor = amounts.weights[index] if n_present == 2 else 1
        amounts.targets[index] = work.class_index[amounts.targets[index]] * factor
    own = sums[:n_sums]
    clear(own)
    for index in members:
        add_entry(rules, own, amounts, index)
    return n_sums


@inlined
def open_node(rules: Rules, work: Subtree, waiting: int) -> int:
    """Open the last waiting node, in its own frame. Returns the length of its row of sums."""
    node = work.stack[0]
    _count_uses(rules, work, -1)
    copy_node(work.stack[waiting], node)
    _count_uses(rules, work, 1)
    members, n_present = work.order[node.start : node.start + node.size], 0
    store_members(rules, work, members)
    sum_squares(rules, work, members)
    if drops_classes(rules):
        clear(work.class_index)
        mark_classes(work, members)
        n_present = number_classes(rules, work)
    return add_members(rules, work, members, n_present, work.total)


@inlined
def is_decided(rules: Rules, node: Record, feature: int, best: Choice, draw: int) -> bool:
    """Every threshold between two entries has the same score, so no later draw can win."""
    is_own = best.code >> 33 == draw and not has_subsets(rules, feature)
    return node.size == 2 and rules.first_wins != 0 and is_own


@inlined
def search_node(
    rules: Rules, table: Table, work: Subtree, lists: Array, scratch: Scratch, draws: tuple
) -> Choice:
    """The open node's best cut in `range(*draws)`."""
    node = work.stack[0]
    start, size = node.start, node.size
    best = no_choice()
    for draw in range(*draws):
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


@extension
def order_subset(rules: Rules, work: Subtree, ranked: Array, split: Record) -> None:
    """If the split is a subset, put its entries in their children's order."""
    next_left, next_right = work.stack[0].start, work.stack[0].start + split.left_size
    for item in ranked[: len(ranked) if has_subsets(rules, split.feature) else 0]:
        goes_left = work.goes_left[item & INDEX_MASK]
        work.order[at(choose(goes_left != 0, next_left, next_right))] = item & INDEX_MASK
        next_left += goes_left
        next_right += 1 - goes_left


@inlined
def order_threshold(
    rules: Rules, work: Subtree, ranked: Array, best: Choice, split: Record, first: int, step: int
) -> None:
    """If it is a threshold, do that for some places in its list, and fill `goes_left`."""
    order, n_low = work.order[work.stack[0].start :], decode(best)[2] + 1
    n_joining = split.left_size - n_low  # missing values, from the list's end
    first_joining = len(ranked) - n_joining
    for place in range(first, 0 if has_subsets(rules, split.feature) else len(ranked), step):
        index = ranked[at(place)] & INDEX_MASK
        shift = choose(place < first_joining, n_joining, n_low - first_joining)
        target = place + choose(place < n_low, 0, shift)
        order[at(target)], work.goes_left[index] = index, target < n_low + n_joining


@inlined
def finish_split(rules: Rules, work: Subtree, split: Record) -> None:
    split.parent, split.branch = work.stack[0].parent, work.stack[0].branch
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
    describe_choice(rules, table, work, ranked, scratch, best, split)
    order_subset(rules, work, ranked, split)
    order_threshold(rules, work, ranked, best, split, 0, 1)
    finish_split(rules, work, split)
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


class Child(NamedTuple):
    branch: int
    start: int
    size: int
    anchor: int


@inlined
def child_of(work: Subtree, split: Record, turn: int) -> Child:
    """The larger child has the first turn."""
    node, left_size = work.stack[0], wide(split.left_size)
    branch = turn if 2 * left_size > node.size else 1 - turn
    start, size = node.start + branch * left_size, node.size - left_size if branch else left_size
    return Child(branch, start, size, work.entries.rows[work.order[start]])


@inlined
def extent_of(rules: Rules, work: Subtree, child: Child, first: int, step: int) -> tuple:
    extent = math.inf, -math.inf, 0.0
    for place in range(child.start + first, child.start + child.size, step):
        extent = widened(rules, work.entries, work.order[at(place)], child.anchor, extent)
    return extent


@inlined
def push_child(
    rules: Rules, work: Subtree, waiting: int, parent: int, child: Child, extent: tuple
) -> None:
    node, own = work.stack[0], work.stack[waiting]
    seed = hashed(node.seed, child.branch)
    _place_node(own, child.start, child.size, node.depth + 1, seed, parent)
    own.low, own.high, own.heaviest = extent
    own.branch, own.anchor = child.branch, child.anchor
    bound_child(rules, node, work.splits[parent].feature, node.middle, own)


@inlined
def push_children(rules: Rules, work: Subtree, waiting: int, parent: int) -> int:
    """Add those children of split `parent` that may split. Returns how many nodes then wait."""
    for turn in range(2):
        child = child_of(work, work.splits[parent], turn)
        extent = extent_of(rules, work, child, 0, 1)
        if may_split(rules, child.size, work.stack[0].depth + 1, extent[0], extent[1]):
            waiting += 1
            push_child(rules, work, waiting, parent, child, extent)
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
