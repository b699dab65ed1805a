"""A growing tree's nodes: their values and bounds, their features, and which splits next."""

import math

from gputree.engine.arithmetic import at
from gputree.engine.boost.gains import value_of
from gputree.engine.boost.records import GRADIENT, HESSIAN, SIZE, Interactions, Rules, Scale
from gputree.engine.constraints import child_bounds, middle_of
from gputree.engine.draws import hashed, shuffled
from gputree.engine.records import NONE, Array, Record
from gputree.jit import inlined


@inlined
def plant_root(scale: Scale, totals: Array, seed: int, label: int, root: Record) -> None:
    root.size, root.gradient, root.hessian = totals[SIZE], totals[GRADIENT], totals[HESSIAN]
    root.start = root.depth = 0
    root.parent = root.children = root.slot = NONE
    root.floor, root.ceiling, root.seed = -scale.reach, scale.reach, hashed(seed, -1 - label)
    root.value = 0.0
    if root.hessian >= scale.min_hessian:
        root.value = value_of(scale, root.gradient, root.hessian, root.floor, root.ceiling)


@inlined
def open_children(
    scale: Scale, features: Array, nodes: Array, cut: Record, number: int, first: int
) -> None:
    """Split node `number` into nodes `first` and `first + 1`."""
    node = nodes[number]
    node.children = first
    for branch in range(2):
        child = nodes[first + branch]
        child.start = node.start + branch * cut.size
        child.size = node.size - cut.size if branch else cut.size
        child.gradient = node.gradient - cut.gradient if branch else cut.gradient
        child.hessian = node.hessian - cut.hessian if branch else cut.hessian
        child.value = value_of(scale, child.gradient, child.hessian, node.floor, node.ceiling)
        child.depth, child.seed, child.parent = node.depth + 1, hashed(node.seed, branch), number
        child.children = child.slot = NONE
    bound_children(features[cut.feature].direction, nodes, node)


@inlined
def bound_children(direction: int, nodes: Array, node: Record) -> None:
    left, right = nodes[node.children], nodes[node.children + 1]
    middle = middle_of(node.floor, node.ceiling, left.value, right.value)
    left.floor, left.ceiling = child_bounds(direction, 0, node.floor, node.ceiling, middle)
    right.floor, right.ceiling = child_bounds(direction, 1, node.floor, node.ceiling, middle)


@inlined
def may_split(rules: Rules, node: Record) -> bool:
    return node.size >= 2 * rules.min_leaf and node.depth < rules.max_depth


@inlined
def _allow_by_path(
    limits: Interactions, nodes: Array, cuts: Array, number: int, allowed: Array
) -> None:
    n_used, above = 0, nodes[number].parent
    for feature in range(len(allowed)):
        allowed[feature] = 0
    while above != NONE:
        n_used += allowed[cuts[above].feature] == 0
        allowed[cuts[above].feature], above = 1, nodes[above].parent
    if len(limits.groups) == 0 and not 0 < limits.most_features <= n_used:
        for feature in range(len(allowed)):
            allowed[feature] = 1
    for group in range(len(limits.groups)):
        members, above = limits.groups[group], nodes[number].parent
        while above != NONE and members[cuts[above].feature]:
            above = nodes[above].parent
        for feature in range(len(allowed) if above == NONE else 0):
            allowed[feature] |= members[feature]


@inlined
def allow_features(
    rules: Rules, limits: Interactions, nodes: Array, cuts: Array, number: int, allowed: Array
) -> None:
    """Mark the features that a node searches."""
    _allow_by_path(limits, nodes, cuts, number, allowed)
    is_open, wanted = may_split(rules, nodes[number]), 0
    if is_open and limits.share == 1.0:
        return
    for feature in range(len(allowed) if is_open else 0):
        wanted += allowed[feature]
    wanted = math.ceil(limits.share * wanted)
    for draw in range(len(allowed)):
        feature = shuffled(len(allowed), nodes[number].seed, draw) if is_open else draw
        wanted -= allowed[feature]
        if wanted < 0 or not is_open:
            allowed[feature] = 0


@inlined
def is_leaf_wise(rules: Rules) -> bool:
    """Whether the limit on leaves can bind, so that the order of splits matters."""
    return rules.max_leaves < 1 << min(rules.max_depth, 31)


@inlined
def _precedes(rules: Rules, nodes: Array, cuts: Array, one: int, other: int) -> bool:
    if not is_leaf_wise(rules):  # then few nodes wait with a histogram
        return nodes[at(one)].size < nodes[at(other)].size
    ours, theirs = cuts[at(one)].gain, cuts[at(other)].gain
    return ours > theirs or (ours == theirs and nodes[at(one)].start < nodes[at(other)].start)


@inlined
def push(rules: Rules, nodes: Array, cuts: Array, heap: Array, count: int, number: int) -> int:
    """Add a node to a heap of `count`, if it has a split. Returns the new count."""
    if cuts[number].gain == 0.0:
        return count
    place = count
    while place and _precedes(rules, nodes, cuts, number, heap[(place - 1) >> 1]):
        heap[place], place = heap[(place - 1) >> 1], (place - 1) >> 1
    heap[place] = number
    return count + 1


@inlined
def pop(rules: Rules, nodes: Array, cuts: Array, heap: Array, count: int) -> int:
    """Take the next node to split from a heap of `count`."""
    first, last, place = heap[0], heap[count - 1], 0
    while 2 * place + 1 < count - 1:
        child = 2 * place + 1
        child += child + 1 < count - 1 and _precedes(
            rules, nodes, cuts, heap[child + 1], heap[child]
        )
        if not _precedes(rules, nodes, cuts, heap[child], last):
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return first
