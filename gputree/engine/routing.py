"""A row's way down finished trees, and what their leaves add up to."""

import math
from typing import Any, NamedTuple

from gputree.engine.arithmetic import at, choose, count_below
from gputree.engine.records import Array, Record
from gputree.engine.table import Table, value_at
from gputree.jit import adjustment, inlined


class Subsets(NamedTuple):
    """The categories that do not go where missing values do: a node's are contiguous, ascending."""

    starts: Array  # [node], and one more
    categories: Array


class Branches(NamedTuple):
    """Where each split of a classic tree sends its categories: a node's are contiguous, ascending.

    Category -1 stands for missing values that have a branch, and 0 and 1 for a threshold's sides.
    """

    starts: Array  # [node], and one more
    categories: Array
    children: Array


class Ensemble(NamedTuple):
    """Trees laid end to end. Each one's nodes are numbered from its own root.

    A leaf adds its `threshold` to channel `right` of a row's sums. If `right` is negative, it adds
    `shares[~right]` to all the channels.
    """

    routes: Array
    missing_left: Array
    subsets: Any  # `Subsets`, or () if no tree has one
    roots: Array  # [tree], and one more
    shares: Array  # the last row is never used: no kernel takes an empty array


@adjustment
def _subsets_from(subsets: Subsets, root: int, _none: Any) -> Any:
    return Subsets(subsets.starts[root:], subsets.categories)


@inlined
def routing_of(ensemble: Ensemble, tree: int) -> tuple[Array, Array, Any]:
    root = ensemble.roots[tree]
    subsets = _subsets_from(ensemble.subsets, root, ())
    return ensemble.routes[root:], ensemble.missing_left[root:], subsets


@inlined
def add_leaf(ensemble: Ensemble, leaf: Record, sums: Array, row: int) -> None:
    if leaf.right >= 0:
        sums[at(row), at(leaf.right)] += leaf.threshold
    else:
        for channel in range(sums.shape[1]):
            sums[at(row), channel] += ensemble.shares[at(~leaf.right), channel]


@inlined
def is_split(routes: Array, node: int) -> bool:
    return routes[at(node)].feature >= 0


@adjustment
def _by_subset(
    subsets: Subsets, route: Record, node: int, value: float, missing_left: Array, child: int
) -> int:
    if not math.isnan(route.threshold) or route.feature < 0:
        return child
    own = subsets.categories[subsets.starts[at(node)] : subsets.starts[at(node + 1)]]
    is_listed = own[at(min(count_below(own, value), len(own) - 1))] == value
    return choose(is_listed != (missing_left[at(node)] != 0), node + 1, route.right)


@inlined
def child_for(
    table: Table, row: int, routes: Array, missing_left: Array, subsets: Any, node: int
) -> int:
    """`subsets` is () for a tree that has none. For a leaf, the result means nothing."""
    route = routes[at(node)]
    value = value_at(table, row, max(route.feature, 0))
    child = choose(value <= route.threshold, node + 1, route.right)
    if math.isnan(value):
        child = choose(missing_left[at(node)] != 0, node + 1, route.right)
    return _by_subset(subsets, route, node, value, missing_left, child)


@inlined
def leaf_for(table: Table, row: int, routes: Array, missing_left: Array, subsets: Any) -> int:
    node = 0
    while is_split(routes, node):
        node = child_for(table, row, routes, missing_left, subsets, node)
    return node
