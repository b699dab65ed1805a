"""Turning splits into leaves."""

import numpy as np

from gputree.engine.records import Array
from gputree.jit import compiled
from gputree.nodes import LEAF, UNDEFINED, Nodes, sums_from_root
from gputree.tree import Tree

_TIE_TOLERANCE = 1e-12  # equal losses, summed in different orders


def cut_back(tree: Tree, is_leaf: np.ndarray) -> Tree:
    """The tree without what lies below the marked nodes."""
    kept = sums_from_root(tree.parents, is_leaf) == is_leaf
    is_split, numbers = (tree.children_right != LEAF) & ~is_leaf, np.cumsum(kept) - 1
    nodes, ends = Nodes(*(array[kept] for array in tree.nodes)), ~is_split[kept]
    nodes.routes["right"] = numbers[nodes.routes["right"]]
    nodes.routes[ends], nodes.missing_left[ends] = (UNDEFINED, UNDEFINED, LEAF), 0

    def still_listed(starts: np.ndarray, *lists: np.ndarray) -> list[np.ndarray]:
        counts = np.diff(starts)
        listed = np.repeat(kept & is_split, counts)
        return [np.append(0, np.cumsum((counts * is_split)[kept])), *(own[listed] for own in lists)]

    changes: dict = {"subsets": (), "max_depth": int(tree.compute_node_depths()[kept].max()) - 1}
    if tree.branches:
        starts, categories, children = still_listed(*tree.branches)
        changes["branches"] = starts, categories, numbers[children].astype(np.int32)
    elif tree.subsets and np.isnan(nodes.routes["threshold"]).any():
        changes["subsets"] = still_listed(*tree.subsets)
    return tree.replace(nodes=nodes, **changes)


def no_worse_as_leaves(tree: Tree, losses: np.ndarray, slack: float = 0.0) -> np.ndarray:
    """Bottom up, mark each node whose loss is at most `slack` above that of the leaves below."""
    is_leaf = tree.children_right == LEAF
    _compare_with_leaves(tree.parents, losses.copy(), slack, np.zeros(len(losses)), is_leaf)
    return is_leaf


def cut_where_no_worse(tree: Tree, losses: np.ndarray, slack: float = 0.0) -> Tree:
    return cut_back(tree, no_worse_as_leaves(tree, losses, slack))


@compiled
def _compare_with_leaves(
    parents: Array, losses: Array, slack: float, below: Array, is_leaf: Array
) -> None:
    for node in range(len(parents) - 1, -1, -1):
        if not is_leaf[node]:
            is_leaf[node] = losses[node] <= below[node] * (1.0 + _TIE_TOLERANCE) + slack
            losses[node] = min(losses[node], below[node])
        if node:
            below[parents[node]] += losses[node]


def merge_agreeing_leaves(tree: Tree) -> Tree:
    """Make a leaf of each node whose whole subtree predicts its own classes."""
    parents = tree.parents
    disagrees = (tree.best_class != tree.best_class[parents]).any(axis=1)
    is_leaf = np.ones(tree.node_count, bool)
    _unmark_ancestors(parents, disagrees, is_leaf)
    return cut_back(tree, is_leaf)


@compiled
def _unmark_ancestors(parents: Array, disagrees: Array, is_leaf: Array) -> None:
    for node in range(len(parents) - 1, 0, -1):
        if disagrees[node] or not is_leaf[node]:
            is_leaf[parents[node]] = False
