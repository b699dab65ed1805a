"""From a list of splits to a `Tree`, numbered depth first whatever order they were found in."""

from typing import Any

import numpy as np

from gputree.backend import Backend
from gputree.cpu.taking import by_columns
from gputree.engine.records import NONE, Array, Entries, Rules
from gputree.engine.routing import Subsets
from gputree.engine.table import Table, as_table, value_at
from gputree.grow.spans import Held
from gputree.grow.statistics import class_counts, finish_statistics, merge_summaries
from gputree.jit import compiled
from gputree.nodes import LEAF, UNDEFINED, Nodes, blank_nodes, first_entries
from gputree.tree import Tree
from gputree.workers import Workers


def assemble(
    backend: Backend,
    rules: Rules,
    all_splits: list[np.ndarray],
    sizes: list[int],
    X: Any,
    workers: Workers,
) -> list[Tree]:
    """The trees of a batch, from each one's splits and number of entries."""
    n_classes = class_counts(rules)
    # borders[leaf]: where its entries start. One tree's last border is the next one's first.
    borders = np.zeros(sum(len(splits) + 1 for splits in all_splits) + 1, np.int64)
    laid_out, first = [], 0
    for splits, size in zip(all_splits, sizes, strict=True):
        nodes = blank_nodes(2 * len(splits) + 1, rules.n_outputs, max(n_classes))
        notes = np.zeros((len(splits), 4), np.int32)
        depth = _lay_out(splits, size, notes, nodes, borders[first:])
        laid_out.append((nodes, depth, slice(first, first + len(splits) + 1)))
        first += len(splits) + 1
    summaries = backend.summarize_leaves(borders) if rules.n_outputs == 1 else None
    # A plain fit never reads them, and on a GPU they would have to be copied.
    entries = backend.host_entries() if rules.extras else None
    trees = []
    for splits, (nodes, depth, leaves) in zip(all_splits, laid_out, strict=True):
        if summaries is not None:
            merge_summaries(rules.criterion, rules.n_classes, summaries[leaves], nodes, 0)
        subsets: Any = ()
        if entries is not None:
            own_borders = borders[leaves.start : leaves.stop + 1]
            held: Any = entries
            if isinstance(entries, Entries):
                held = Held(rules, _between(rules, entries, *own_borders[[0, -1]]), X, workers)
            finish_statistics(rules, held, own_borders - own_borders[0], nodes)
            if np.isnan(nodes.routes["threshold"]).any():
                subsets = _read_subsets(nodes, held)
        marked = splits[np.flatnonzero(splits["is_fragile"])]
        fragile = np.array([marked["feature"], marked["threshold"]]).T
        trees.append(Tree(nodes, rules.n_features, depth, n_classes, subsets, fragile=fragile))
    return trees


def _between(rules: Rules, entries: Entries, start: int, stop: int) -> Entries:
    weights = entries.weights[start:stop] if rules.weighted else entries.weights
    return Entries(entries.rows[start:stop], entries.targets[start:stop], weights)


def _read_subsets(nodes: Nodes, held: Held) -> Subsets:
    """A child's rows are contiguous, so they show which categories it took."""
    splits = np.flatnonzero(np.isnan(nodes.routes["threshold"]))
    routes = nodes.routes[splits]
    children = np.where(nodes.missing_left[splits], routes["right"], splits + 1)
    starts = first_entries(nodes)[children]
    spans = starts, starts + nodes.sizes[children]
    found = held.read(_category_keys, *spans, splits, routes["feature"])
    keys = np.sort(np.concatenate([own for _, own in found]))  # `unique` would hash, more slowly
    keys = keys[np.diff(keys, prepend=NONE) > 0]
    starts = np.searchsorted(keys, np.arange(len(nodes.sizes) + 1) << 32)
    return Subsets(starts, (keys & 0xFFFFFFFF).astype(np.float32))


def _category_keys(
    held: Held, starts: np.ndarray, stops: np.ndarray, splits: np.ndarray, features: np.ndarray
) -> np.ndarray:
    n_categories, count = held.rules.extras.features["n_categories"], 0
    jobs, table = np.stack([splits, features, starts, stops], axis=1), as_table(held.X)
    keys = np.empty(np.minimum(stops - starts, n_categories[features]).sum(), np.int64)
    last_seen = np.full(n_categories.max(), NONE)
    for group in by_columns(held.X, features):
        count += _list_categories(table, held.entries.rows, jobs[group], last_seen, keys[count:])
    return keys[:count]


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
    """Write the routes, the sizes and the borders after the first. Returns the tree's depth."""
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
    leaf = 0
    for node, route in enumerate(nodes.routes):
        if route.right == LEAF:
            borders[leaf + 1] = borders[leaf] + nodes.sizes[node]
            leaf += 1
    return deepest
