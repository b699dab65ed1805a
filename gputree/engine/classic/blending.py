"""A row's way down a classic tree. Where its value is missing, a part goes down each branch."""

import math
from typing import NamedTuple

from gputree.engine.arithmetic import at, choose, count_below, product, wide
from gputree.engine.records import Array
from gputree.engine.routing import Branches, is_split
from gputree.engine.table import Table, value_at
from gputree.jit import inlined

_STAYS, _SPREADS = -1, -2


class Forks(NamedTuple):
    routes: Array
    branches: Branches
    parents: Array
    ends: Array  # [node]: one past the last of its subtree
    portions: Array  # [node]: its share of its parent's weight
    shares: Array  # [node, class]
    hidden: int  # a feature that counts as missing, or NONE


@inlined
def next_for(forks: Forks, table: Table, row: int, node: int) -> int:
    """A split's child. A category that none of the split's training rows had stays.

    For a leaf, the result means nothing.
    """
    route, (starts, categories, children) = forks.routes[at(node)], forks.branches
    feature = max(route.feature, 0)
    value = math.nan if feature == forks.hidden else value_at(table, row, feature)
    if not math.isnan(route.threshold):
        return (
            _SPREADS
            if math.isnan(value)
            else choose(value <= route.threshold, node + 1, route.right)
        )
    listed = categories[starts[at(node)] : starts[at(node + 1)]]
    sought = -1.0 if math.isnan(value) else value
    place = int(min(max(sought - listed[0], 0.0), len(listed) - 1.0))
    if listed[at(place)] != sought:  # some lower category is absent
        place = min(count_below(listed, sought), len(listed) - 1)
    if listed[at(place)] == sought:
        return wide(children[at(starts[at(node)] + place)])
    return _SPREADS if math.isnan(value) else _STAYS


@inlined
def _descend(forks: Forks, table: Table, row: int, node: int) -> tuple[int, bool]:
    """The last node that all of the row reaches, and whether it spreads from there."""
    while is_split(forks.routes, node):
        child = next_for(forks, table, row, node)
        if child < 0:
            return node, child == _SPREADS
        node = child
    return node, False


@inlined
def blend(forks: Forks, table: Table, row: int, sums: Array) -> int:
    """Add up the shares of the nodes where a row ends. Returns the last that it reaches whole."""
    node, top, part = wide(0), wide(-1), 1.0
    while True:
        node, spreads = _descend(forks, table, row, node)
        top = node if top < 0 else top
        if spreads and len(sums):
            node += 1
            part = product(part, forks.portions[at(node)])
            continue
        for label in range(len(sums)):
            sums[label] += product(part, forks.shares[at(node), label])
        while node != top:
            parent = wide(forks.parents[at(node)])
            if next_for(forks, table, row, parent) == _SPREADS:
                part /= forks.portions[at(node)]
                if forks.ends[at(node)] < forks.ends[at(parent)]:
                    node = wide(forks.ends[at(node)])
                    part = product(part, forks.portions[at(node)])
                    break
            node = parent
        if node == top:
            return top
