"""Passes over a classic tree that go by its errors in training alone."""

import math
from collections.abc import Callable

import numpy as np

from gputree.engine.records import NONE
from gputree.nodes import LEAF, sums_from_root
from gputree.pruning.cutting import cut_back, cut_where_no_worse, no_worse_as_leaves
from gputree.sketch import class_weights, sketch_of, tree_of
from gputree.tree import Tree

_NO_ERRORS = 1e-3  # of a case
_HALVINGS = 24
_TRACE = 1e-2
_STANDARD_ERRORS = 0.75  # with this, sizes and accuracy come closest to those of R's C50


def _errors_of(tree: Tree) -> np.ndarray:
    return np.maximum(0, tree.weighted_n_node_samples - class_weights(tree).max(axis=1))


def collapse(tree: Tree) -> Tree:
    """Without the subtrees that correct no error."""
    return cut_where_no_worse(tree, _errors_of(tree), _NO_ERRORS)


def _cheapest_leaves(tree: Tree, costs: np.ndarray) -> np.ndarray:
    is_leaf = no_worse_as_leaves(tree, costs)
    return is_leaf & (sums_from_root(tree.parents, is_leaf) == 1)


def _border(tree: Tree, is_cheap: Callable[[np.ndarray], object]) -> list[np.ndarray]:
    """The leaves on either side of the price of a leaf at which `is_cheap` stops holding."""
    errors = _errors_of(tree)
    factors = np.linspace(1, 1 + _TRACE, len(errors))  # later nodes cost more, so that few tie
    prices, sides = [_NO_ERRORS, 1 + errors[0]], [tree.children_right == LEAF, tree.parents == NONE]
    for _ in range(_HALVINGS):
        if np.count_nonzero(sides[0]) - np.count_nonzero(sides[1]) < 2:
            break
        price = math.sqrt(prices[0]) * math.sqrt(prices[1])
        leaves = _cheapest_leaves(tree, errors + price * factors)
        side = not is_cheap(leaves)
        prices[side], sides[side] = price, leaves
    return sides


def prune_globally(tree: Tree) -> Tree:
    """The smallest cost-complexity subtree whose errors are nearly as few as the tree's own."""
    errors, cases = _errors_of(tree), tree.weighted_n_node_samples[0]
    base = errors[tree.children_right == LEAF].sum()
    limit = base + _STANDARD_ERRORS * math.sqrt(base * (1 - base / cases)) + _NO_ERRORS
    if errors[0] <= limit:
        return cut_back(tree, tree.parents == NONE)
    return cut_back(tree, _border(tree, lambda leaves: errors[leaves].sum() <= limit)[0])


def prune_to_size(tree: Tree, n_leaves: int) -> Tree:
    """The smallest cost-complexity subtree that has at least so many leaves, if any has."""
    return cut_back(tree, _border(tree, lambda leaves: np.count_nonzero(leaves) >= n_leaves)[0])


def merge_sibling_leaves(tree: Tree) -> Tree:
    """Let a split's leaves of one class share a branch, unless it would be the only one."""
    sketch, leaves = sketch_of(tree), np.flatnonzero(tree.children_right == LEAF)
    kinds = tree.parents[leaves] * tree.max_n_classes + tree.best_class[leaves, 0]
    _, firsts, numbers = np.unique(kinds, return_index=True, return_inverse=True)
    leaders = np.arange(tree.node_count)
    leaders[leaves] = leaves[firsts[numbers]]
    stays = leaders == np.arange(tree.node_count)
    stays |= (np.bincount(tree.parents[stays][1:], minlength=len(stays)) < 2)[tree.parents]
    leaders[stays] = np.flatnonzero(stays)
    np.add.at(sketch.weights, leaders[~stays], sketch.weights[~stays])
    merged = sketch._replace(
        parents=np.where(stays, tree.parents, NONE), children=leaders[sketch.children]
    )
    return tree if stays.all() else tree_of(merged, tree.n_features)
