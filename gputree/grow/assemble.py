"""From a list of splits to a `Tree`, numbered depth first whatever order they were found in."""

from typing import Any

import numpy as np

from gputree.backend import Backend
from gputree.cpu.workers import Workers
from gputree.engine.records import NONE, ROUTE, Array, Rules
from gputree.engine.routing import Subsets
from gputree.grow.statistics import class_counts, fill_statistics
from gputree.jit import compiled
from gputree.nodes import LEAF, UNDEFINED, Nodes, first_entries
from gputree.table import Table, as_table, value_at
from gputree.tree import Tree


def assemble(
    backend: Backend, rules: Rules, splits: np.ndarray, n_entries: int, X: Any, workers: Workers
) -> Tree:
    count, n_classes = 2 * len(splits) + 1, class_counts(rules)
    nodes = Nodes(
        routes=np.empty(count, ROUTE),
        missing_left=np.zeros(count, np.uint8),
        sizes=np.empty(count, np.int32),
        weights=np.empty(count),
        impurities=np.empty(count),
        values=np.zeros((count, rules.n_outputs, max(n_classes))),
    )
    borders = np.empty(len(splits) + 2, np.int64)
    depth = _lay_out(splits, n_entries, np.zeros((len(splits), 4), np.int32), nodes, borders)
    fill_statistics(backend, rules, borders, nodes, workers)
    subsets: Any = ()
    if rules.extras and np.isnan(splits["threshold"]).any():
        subsets = _read_subsets(rules, nodes, X, backend.host_entries().rows)
    return Tree(nodes, rules.n_features, depth, n_classes, subsets)


def _read_subsets(rules: Rules, nodes: Nodes, X: Any, rows: np.ndarray) -> Subsets:
    """A child's rows are contiguous, so they show which categories it took."""
    splits = np.flatnonzero(np.isnan(nodes.routes["threshold"]))
    routes, n_categories = nodes.routes[splits], rules.extras.features["n_categories"]
    children = np.where(nodes.missing_left[splits], routes["right"], splits + 1)
    starts, sizes = first_entries(nodes)[children], nodes.sizes[children]
    jobs = np.stack([splits, routes["feature"], starts, starts + sizes], axis=1)
    keys = np.empty(np.minimum(sizes, n_categories[routes["feature"]]).sum(), np.int64)
    count = _list_categories(as_table(X), rows, jobs, np.full(n_categories.max(), NONE), keys)
    keys = np.sort(keys[:count])
    starts = np.searchsorted(keys, np.arange(len(nodes.sizes) + 1) << 32)
    return Subsets(starts, (keys & 0xFFFFFFFF).astype(np.float32))


@compiled
def _list_categories(table: Table, rows: Array, jobs: Array, last_seen: Array, keys: Array) -> int:
    count = 0
    for job in jobs:
        node, feature, start, stop = job[0], job[1], job[2], job[3]
        for row in rows[start:stop]:
            category = int(value_at(table, row, feature))
            if last_seen[category] != node:
                last_seen[category], keys[count] = node, node << 32 | category
                count += 1
    return count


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
