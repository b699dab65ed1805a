"""One step of a row's way down a finished tree."""

import math
from typing import Any, NamedTuple

from gputree.engine.arithmetic import at, choose
from gputree.engine.bins import count_below
from gputree.engine.records import Array
from gputree.jit import adjustment, inlined
from gputree.table import Table, value_at


class Subsets(NamedTuple):
    """The categories that do not go where missing values do: a node's are contiguous, ascending."""

    starts: Array  # [node], and one more
    categories: Array


@inlined
def is_split(routes: Array, node: int) -> bool:
    return routes[at(node)].feature >= 0


@adjustment
def _by_subset(
    subsets: Subsets, node: int, value: float, missing_left: bool, goes_left: bool
) -> bool:
    own = subsets.categories[subsets.starts[at(node)] : subsets.starts[at(node + 1)]]
    if len(own) == 0:
        return goes_left
    return missing_left != (own[at(min(count_below(own, value), len(own) - 1))] == value)


@inlined
def child_for(
    table: Table, row: int, routes: Array, missing_left: Array, subsets: Any, node: int
) -> int:
    """`subsets` is () for a tree that has none."""
    route = routes[at(node)]
    value = value_at(table, row, route.feature)
    goes_left = missing_left[at(node)] != 0 if math.isnan(value) else value <= route.threshold
    goes_left = _by_subset(subsets, node, value, missing_left[at(node)] != 0, goes_left)
    return choose(goes_left, node + 1, route.right)
