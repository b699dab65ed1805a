"""A tree with any number of branches, in whatever order its nodes were made, and its `Tree`."""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import LN2
from gputree.engine.classic.trials import surprise
from gputree.engine.pieces import starts_of
from gputree.engine.records import MAX_ROWS, NONE, Array
from gputree.engine.routing import Branches
from gputree.jit import compiled
from gputree.nodes import LEAF, UNDEFINED, blank_nodes, sums_from_root, sums_to_root
from gputree.tree import Tree

LOW_KEY, HIGH_KEY = 1, 2  # a threshold's two branches. A category's key is its `tally_code`.


class Sketch(NamedTuple):
    """Node 0 is the root, and a parent stands before its children."""

    parents: np.ndarray  # NONE for a node that has been dropped
    features: np.ndarray  # negative in a leaf
    thresholds: np.ndarray  # NaN where a split reads categories
    weights: np.ndarray  # [node, class]
    children: np.ndarray  # these two list, in any order, the keys that lead to each child
    keys: np.ndarray


def class_weights(tree: Tree) -> np.ndarray:
    return tree.value[:, 0] * tree.weighted_n_node_samples[:, None]


def sketch_of(tree: Tree) -> Sketch:
    described = tree.feature, tree.nodes.routes["threshold"]
    keys = tree.branches.categories.astype(np.int64) + 1
    return Sketch(tree.parents, *described, class_weights(tree), tree.branches.children, keys)


def tree_of(sketch: Sketch, n_features: int) -> Tree:
    """Numbered depth first, with each node's children in the order of their keys, missing last."""
    is_dropped = sketch.parents == NONE
    is_dropped[0], parents = False, np.maximum(sketch.parents, 0)
    is_kept = sums_from_root(parents, is_dropped) == 0
    spans = sums_to_root(parents, is_kept[:, None].astype(float))[:, 0].astype(np.int64)
    ranks = np.full(len(parents), np.iinfo(np.int64).max)
    np.minimum.at(ranks, sketch.children, np.where(sketch.keys, sketch.keys, ranks[0]))
    below = np.flatnonzero(is_kept)[1:]
    below = below[np.lexsort((ranks[below], parents[below]))]
    before, steps = starts_of(spans[below]), np.zeros(len(parents), np.int64)
    steps[below] = 1 + before - before[np.searchsorted(parents[below], parents[below])]
    numbers = sums_from_root(parents, steps)
    order = np.empty(spans[0], np.int64)
    order[numbers[is_kept]] = np.flatnonzero(is_kept)

    nodes, is_leaf = blank_nodes(len(order), 1, sketch.weights.shape[1]), sketch.features[order] < 0
    nodes.routes["feature"] = np.where(is_leaf, UNDEFINED, sketch.features[order])
    nodes.routes["threshold"] = np.where(is_leaf, UNDEFINED, sketch.thresholds[order])
    nodes.routes["right"] = LEAF
    np.maximum.at(nodes.routes["right"], numbers[parents[below]], numbers[below].astype(np.int32))
    nodes.values[:, 0] = sketch.weights[order]
    _normalize(nodes.values, nodes.weights, nodes.impurities)
    nodes.sizes[:] = np.minimum(nodes.weights.round(), MAX_ROWS)

    listed = is_kept[sketch.children]
    children, keys = sketch.children[listed], sketch.keys[listed]
    by_split = np.lexsort((keys, splits := numbers[parents[children]]))
    branches = Branches(
        np.searchsorted(splits[by_split], np.arange(len(order) + 1)),
        (keys[by_split] - 1).astype(np.float32),
        numbers[children[by_split]].astype(np.int32),
    )
    depth = int(sums_from_root(parents, np.ones(len(parents)))[is_kept].max()) - 1
    return Tree(nodes, n_features, depth, [sketch.weights.shape[1]], branches=branches)


@compiled
def _normalize(values: Array, weights: Array, entropies: Array) -> None:
    for node in range(len(values)):
        shares, weight, entropy = values[node, 0], 0.0, 0.0
        for label in range(len(shares)):
            weight += shares[label]
        for label in range(len(shares)):
            entropy += surprise(shares[label], weight)
            shares[label] /= weight
        weights[node], entropies[node] = weight, entropy / weight / LN2
