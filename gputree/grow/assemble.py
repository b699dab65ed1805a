"""From a list of splits to a `Tree`, numbered depth first whatever order they were found in."""

from typing import Any

import numpy as np

from gputree.backend import Backend
from gputree.engine.arithmetic import LN2, log
from gputree.engine.leaves import MEAN, VARIANCE, WEIGHT
from gputree.engine.records import ENTROPY, MISSING_UNSEEN, NONE, ROUTE, Rules
from gputree.jit import compiled, inlined
from gputree.tree import LEAF, UNDEFINED, Nodes, Tree


def assemble(backend: Backend, rules: Rules, splits: np.ndarray, n_entries: int) -> Tree:
    count = 2 * len(splits) + 1
    nodes = Nodes(
        routes=np.empty(count, ROUTE),
        missing_left=np.zeros(count, np.uint8),
        sizes=np.empty(count, np.int32),
        weights=np.empty(count),
        impurities=np.empty(count),
        values=np.empty((count, max(1, rules.n_classes))),
    )
    borders = np.empty(len(splits) + 2, np.int64)
    depth = _lay_out(splits, n_entries, np.zeros((len(splits), 4), np.int32), nodes, borders)
    _fill_statistics(rules, backend.summarize_leaves(borders), nodes)
    return Tree(nodes, rules.n_features, depth)


@compiled
def _lay_out(
    splits: np.ndarray, n_entries: int, notes: np.ndarray, nodes: Nodes, borders: np.ndarray
) -> int:
    """Write the routes, the sizes and the leaves' borders. Returns the tree's depth."""
    number, depth = 2, 3  # notes[split]: the splits under each branch, its node, its depth
    for index in range(len(splits) - 1, 0, -1):
        notes[splits[index].parent, splits[index].branch] = notes[index, 0] + notes[index, 1] + 1
    for route in nodes.routes:
        route.threshold, route.feature, route.right = UNDEFINED, UNDEFINED, LEAF
    nodes.sizes[0] = n_entries
    deepest = 0
    for index, split in enumerate(splits):
        node, level = 0, 1
        if split.parent != NONE:
            above = notes[split.parent, number]
            node = nodes.routes[above].right if split.branch else above + 1
            level = notes[split.parent, depth] + 1
        notes[index, number], notes[index, depth] = node, level
        deepest = max(deepest, level)
        route = nodes.routes[node]
        route.threshold, route.feature = split.threshold, split.feature
        route.right = node + 2 * notes[index, 0] + 2
        nodes.missing_left[node] = split.missing
        nodes.sizes[node + 1] = split.left_size
        nodes.sizes[route.right] = nodes.sizes[node] - split.left_size
    borders[0] = leaf = 0
    for node, route in enumerate(nodes.routes):
        if route.right == LEAF:
            borders[leaf + 1] = borders[leaf] + nodes.sizes[node]
            leaf += 1
    return deepest


@compiled
def _fill_statistics(rules: Rules, summaries: np.ndarray, nodes: Nodes) -> None:
    """Copy each leaf's summary, and merge children into their parents."""
    weights, values, impurities = nodes.weights, nodes.values, nodes.impurities
    leaf = len(summaries)
    for node in range(len(weights) - 1, -1, -1):
        left, right = node + 1, np.int64(nodes.routes[node].right)
        if right == LEAF:
            leaf -= 1
            if rules.n_classes:
                for label in range(rules.n_classes):
                    values[node, label] = summaries[leaf, label]
            else:
                weights[node], values[node, 0] = summaries[leaf, WEIGHT], summaries[leaf, MEAN]
                impurities[node] = summaries[leaf, VARIANCE]
        elif rules.n_classes:
            for label in range(rules.n_classes):
                values[node, label] = values[left, label] + values[right, label]
            _normalize(rules, nodes, left)
            _normalize(rules, nodes, right)
        else:
            _merge_moments(nodes, node, left, right)
        if nodes.missing_left[node] == MISSING_UNSEEN:
            nodes.missing_left[node] = weights[left] > weights[right]
    if rules.n_classes:
        _normalize(rules, nodes, 0)


@inlined
def _normalize(rules: Rules, nodes: Nodes, node: Any) -> None:
    """Turn a node's weight in each class into its weight, class shares and impurity."""
    shares = nodes.values[node]
    weight = impurity = 0.0
    for class_weight in shares:
        weight += class_weight
    for label in range(len(shares)):
        share = shares[label] = shares[label] / weight
        if rules.criterion != ENTROPY:
            impurity += share * (1.0 - share)
        elif share > 0.0:
            impurity -= share * log(share) / LN2
    nodes.weights[node], nodes.impurities[node] = weight, impurity


@inlined
def _merge_moments(nodes: Nodes, node: int, left: int, right: Any) -> None:
    weights, means, variances = nodes.weights, nodes.values, nodes.impurities
    weights[node] = weights[left] + weights[right]
    on_left, on_right = weights[left] / weights[node], weights[right] / weights[node]
    distance = means[left, 0] - means[right, 0]
    means[node, 0] = on_left * means[left, 0] + on_right * means[right, 0]
    within = on_left * variances[left] + on_right * variances[right]
    variances[node] = within + on_left * distance * on_right * distance
