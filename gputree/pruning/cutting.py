"""Turning splits into leaves."""

import numpy as np

from gputree.engine.records import Array
from gputree.engine.routing import Subsets
from gputree.jit import compiled
from gputree.nodes import LEAF, UNDEFINED, Nodes, parents_of, sums_from_root
from gputree.tree import Tree

_TIE_TOLERANCE = 1e-12  # equal losses, summed in different orders


def cut_back(tree: Tree, is_leaf: np.ndarray) -> Tree:
    """The tree without what lies below the marked nodes."""
    parents = parents_of(tree.nodes)
    kept = sums_from_root(parents, is_leaf) == is_leaf
    is_split = (tree.children_right != LEAF) & ~is_leaf
    nodes, ends = Nodes(*(array[kept] for array in tree.nodes)), ~is_split[kept]
    nodes.routes["right"] = (np.cumsum(kept) - 1)[nodes.routes["right"]]
    nodes.routes[ends], nodes.missing_left[ends] = (UNDEFINED, UNDEFINED, LEAF), 0
    subsets: tuple = ()
    if tree.subsets and np.isnan(nodes.routes["threshold"]).any():
        counts = np.diff(tree.subsets.starts)
        categories = tree.subsets.categories[np.repeat(kept & is_split, counts)]
        subsets = Subsets(np.append(0, np.cumsum((counts * is_split)[kept])), categories)
    depth = int(sums_from_root(parents, np.ones(len(kept)))[kept].max()) - 1
    return tree.replace(nodes=nodes, max_depth=depth, subsets=subsets)


def cut_where_no_worse(tree: Tree, losses: np.ndarray) -> Tree:
    """Bottom up, make a leaf of each node whose own loss is at most that of the leaves below."""
    is_leaf = np.zeros(tree.node_count, bool)
    _compare_with_leaves(tree.children_right.astype(np.int64), losses.copy(), is_leaf)
    return cut_back(tree, is_leaf)


@compiled
def _compare_with_leaves(rights: Array, losses: Array, is_leaf: Array) -> None:
    for node in range(len(rights) - 1, -1, -1):
        if rights[node] != LEAF:
            below = losses[node + 1] + losses[rights[node]]
            is_leaf[node] = losses[node] <= below * (1.0 + _TIE_TOLERANCE)
            losses[node] = min(losses[node], below)


def merge_agreeing_leaves(tree: Tree) -> Tree:
    """Make a leaf of each node whose whole subtree predicts its own classes."""
    parents = parents_of(tree.nodes)
    disagrees = (tree.best_class != tree.best_class[parents]).any(axis=1)
    is_leaf = np.ones(tree.node_count, bool)
    _unmark_ancestors(parents, disagrees, is_leaf)
    return cut_back(tree, is_leaf)


@compiled
def _unmark_ancestors(parents: Array, disagrees: Array, is_leaf: Array) -> None:
    for node in range(len(parents) - 1, 0, -1):
        if disagrees[node] or not is_leaf[node]:
            is_leaf[parents[node]] = False
