"""A forest's tree as a part of an `Ensemble` and a small remainder, and back again."""

from typing import NamedTuple

import numpy as np

from gputree.engine.records import ROUTE, Array, join_records
from gputree.engine.routing import Ensemble
from gputree.grove import Grove
from gputree.grow.statistics import merge_summaries
from gputree.jit import compiled
from gputree.nodes import LEAF, UNDEFINED, Nodes, blank_nodes
from gputree.tree import NOT_FRAGILE, Tree

_WHOLE_TOLERANCE = 1e-12


class Remainder(NamedTuple):
    """What prediction does not read. Each array has the narrowest type that holds it."""

    criterion: int
    max_depth: int
    sizes: np.ndarray  # of the leaves
    # If the splits' statistics follow from the leaves', these are the leaves' alone.
    weights: np.ndarray
    impurities: np.ndarray | None  # None if they follow from the shares of classes
    split_values: np.ndarray | None
    fragile: np.ndarray = NOT_FRAGILE


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    largest = numbers.max()
    if largest < 2**32:
        whole = numbers.astype(np.min_scalar_type(int(largest)))
        if (whole == numbers).all():
            return whole
    return numbers


def pack(
    tree: Tree, criterion: int, has_classes: bool, leaves_suffice: bool
) -> tuple[Ensemble, Remainder]:
    nodes, routes = tree.nodes, join_records([tree.nodes.routes], ROUTE)
    values, leaves = nodes.values.reshape(tree.node_count, -1), np.empty(tree.n_leaves, np.intp)
    mixed = np.zeros(tree.n_leaves + 1, np.intp)
    n_mixed = _fill_leaves(values, routes, leaves, mixed)
    roots = np.array([0, tree.node_count])
    shares = values.take(mixed[: n_mixed + 1], axis=0)
    ensemble = Ensemble(routes, nodes.missing_left, tree.subsets, roots, shares)
    kept = leaves if leaves_suffice else slice(None)
    remainder = Remainder(
        criterion,
        tree.max_depth,
        _narrowed(nodes.sizes[leaves]),
        _narrowed(nodes.weights[kept]),
        None if has_classes and leaves_suffice else _narrowed(nodes.impurities[kept]),
        None if leaves_suffice else np.delete(values, leaves, axis=0),
        tree.fragile,
    )
    return ensemble, remainder


@compiled
def _fill_leaves(values: Array, routes: Array, leaves: Array, mixed: Array) -> int:
    """List the leaves, and those with several values. The others hold their own."""
    n_leaves = n_mixed = 0
    for node, route in enumerate(routes):
        if route.feature >= 0:
            continue
        leaves[n_leaves], n_leaves = node, n_leaves + 1
        n_values = last = 0
        for channel in range(values.shape[1]):
            n_values += values[node, channel] != 0.0
            last = max(last, channel * (values[node, channel] != 0.0))
        route.threshold, route.right = values[node, last], last
        if n_values > 1:
            mixed[n_mixed], route.right = node, ~n_mixed
            n_mixed += 1
    return n_mixed


def unpack(grove: Grove, number: int, remainder: Remainder, n_classes: list[int]) -> Tree:
    """`n_classes` has a 1 for each output of a regression."""
    routes, missing_left, _, _, shares = grove.part(number, number + 1)
    nodes = blank_nodes(len(routes), len(n_classes), max(n_classes))
    nodes.routes[:], nodes.missing_left[:] = routes, missing_left
    is_leaf = routes["feature"] < 0
    leaves, values = routes[is_leaf], nodes.values.reshape(len(routes), -1)
    nodes.routes[is_leaf] = UNDEFINED, UNDEFINED, LEAF
    leaf_values, is_mixed = np.zeros((len(leaves), values.shape[1])), leaves["right"] < 0
    leaf_values[is_mixed] = shares[~leaves["right"][is_mixed]]
    leaf_values[~is_mixed, leaves["right"][~is_mixed]] = leaves["threshold"][~is_mixed]
    if remainder.split_values is None:
        _merge_leaves(remainder, leaf_values, nodes)
    else:
        nodes.weights[:], nodes.impurities[:] = remainder.weights, remainder.impurities
        values[~is_leaf] = remainder.split_values
    values[is_leaf], nodes.sizes[is_leaf] = leaf_values, remainder.sizes
    _add_sizes(nodes.routes, nodes.sizes)
    described = grove.n_features, remainder.max_depth, n_classes, grove.subsets_of(number)
    return Tree(nodes, *described, grove.schema, fragile=remainder.fragile)


def _merge_leaves(remainder: Remainder, values: np.ndarray, nodes: Nodes) -> None:
    if remainder.impurities is None:
        n_classes, summaries = values.shape[1], values * remainder.weights[:, None]
        whole = np.rint(summaries)  # counts come back exactly
        summaries = np.where(abs(summaries - whole) < _WHOLE_TOLERANCE * whole, whole, summaries)
    else:
        n_classes, summaries = 0, np.column_stack([remainder.weights, values, remainder.impurities])
    merge_summaries(remainder.criterion, n_classes, summaries, nodes, 0)


@compiled
def _add_sizes(routes: Array, sizes: Array) -> None:
    for node in range(len(routes) - 1, -1, -1):
        if routes[node].right != LEAF:
            sizes[node] = sizes[node + 1] + sizes[routes[node].right]
