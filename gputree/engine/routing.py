"""A row's way down finished trees, and what their leaves add up to."""

import math
from typing import Any, NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, bits_of, choose, count_below, from_bits
from gputree.engine.records import ROUTE, Array, Record, join_records, read_only
from gputree.engine.table import Table, value_at
from gputree.jit import adjustment, compiled, inlined

# For prediction, the NaN of a subset of low categories becomes a *mask*: a negative NaN with a bit
# for each category that goes left. Bit MASKED stands for all later ones, and for missing values.
MASKED = 50
_MASK_MARK = -1 << MASKED + 1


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


def with_masks(routes: np.ndarray, missing_left: np.ndarray, subsets: Any) -> np.ndarray:
    """Routes that are quicker to follow, and are never stored."""
    if not subsets:
        return routes
    masked = join_records([routes], ROUTE)
    _write_masks(subsets, missing_left, masked)
    return read_only(masked)


@compiled
def _write_masks(subsets: Subsets, missing_left: Array, routes: Array) -> None:
    for node, route in enumerate(routes):
        own = subsets.categories[subsets.starts[node] : subsets.starts[node + 1]]
        mask, fits = -1 if missing_left[node] else _MASK_MARK, len(own) > 0
        for category in own:
            mask, fits = mask ^ 1 << min(int(category), MASKED), fits and category < MASKED
        if fits:
            route.threshold = from_bits(mask)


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
    bits, category = bits_of(route.threshold), value if 0.0 <= value < MASKED else float(MASKED)
    has_mask, side = bits & _MASK_MARK == _MASK_MARK, bits >> int(category) & 1
    if has_mask | (not math.isnan(route.threshold)) | (route.feature < 0):
        return choose(has_mask, choose(side != 0, node + 1, route.right), child)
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
