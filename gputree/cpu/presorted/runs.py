"""All features' sorted lists, end to end. A node's part of them holds one *run* per feature."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gputree.cpu.state import State
from gputree.cpu.taking import take_columns
from gputree.engine.arithmetic import at, ordered_bits
from gputree.engine.lists import Listed, Subtree
from gputree.engine.records import NONE, Array, Entries, Rules
from gputree.engine.subtree import divide_list, place_weight
from gputree.engine.sweep import INDEX_MASK, MISSING_FLAG, PLACE_SHIFT
from gputree.jit import compiled, inlined
from gputree.workers import spans_of


class Runs(NamedTuple):
    items: Array  # as in `engine.sweep`
    features: Array  # [item], ascending within a node
    members: Array  # a sorted list of entry numbers, which orders equal values in every run
    zero_places: Array  # [feature]
    spans: Array  # [node's first entry]: its first item, and one past its last


def sort_runs(state: State, roots: np.ndarray) -> Runs:
    rows, n_features = state.entries.rows, state.rules.n_features
    columns = state.X[rows].tocsc() if sparse.issparse(state.X) else None
    starts = np.arange(n_features + 1) * len(rows)
    if columns is not None:
        columns.eliminate_zeros()
        starts = columns.indptr.astype(np.int64)
    runs = Runs(
        np.empty(starts[-1], np.int64),
        np.repeat(np.arange(n_features, dtype=np.int32), np.diff(starts)),
        np.arange(len(rows)) << PLACE_SHIFT | np.arange(len(rows)),
        np.empty(n_features, np.int64),
        np.zeros((len(rows), 2), np.int64),
    )
    runs.spans[0, 1] = starts[-1]

    def sort(features: slice) -> None:
        items = slice(starts[features.start], starts[features.stop])
        if columns is None:
            by_feature = take_columns(state.X, rows, features)
            order = by_feature.argsort(kind="stable")
            values, runs.items[items] = np.take_along_axis(by_feature, order, 1), order.ravel()
        else:
            order = _by_feature_and_value(runs.features[items], columns.data[items])
            values, runs.items[items] = columns.data[items][order], columns.indices[items][order]
        own_starts = starts[features.start : features.stop + 1] - items.start
        arrays = values.ravel().astype(float), runs.items[items], runs.zero_places[features]
        _rank(state.rules, state.entries, roots, own_starts, *arrays)

    task_items = state.part_rows(min(int(starts[-1]), 1 << 22))
    state.workers.run(sort, spans_of(n_features, n_features * task_items // max(1, starts[-1])))
    return runs


def _stable_order(labels: np.ndarray) -> np.ndarray:
    return np.sort(labels.astype(np.int64) << PLACE_SHIFT | np.arange(len(labels))) & INDEX_MASK


def _by_feature_and_value(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`numpy.lexsort`, from sorts that are vectorized, and so several times as fast."""
    order = _stable_order(np.unique(values, return_inverse=True)[1])
    return order[_stable_order(features[order])]


@compiled
def _rank(
    rules: Rules,
    entries: Entries,
    roots: Array,
    starts: Array,
    values: Array,
    items: Array,
    zero_places: Array,
) -> None:
    """Give the entry numbers in `items` the places that `subtree.rank_list` would."""
    root, whole = roots[0], 0
    for index in range(root.size):
        whole += place_weight(rules, entries, root, index)
    for feature in range(len(zero_places)):
        start, end = starts[feature], starts[feature + 1]
        zeros, negatives = whole, 0
        for position in range(start, end):
            weight = place_weight(rules, entries, root, items[position])
            zeros, negatives = zeros - weight, negatives + weight * (values[position] < 0.0)
        zero_places[feature], below = 2 * negatives + zeros, 0
        while start < end:
            key, stop, weight = ordered_bits(values[start] + 0.0), start, 0
            while stop < end and ordered_bits(values[stop] + 0.0) == key:
                weight += place_weight(rules, entries, root, items[stop])
                stop += 1
            head = 2 * (below + zeros * (key > 0)) + weight << PLACE_SHIFT
            for position in range(start, stop):
                items[position] |= head | MISSING_FLAG * np.isnan(values[start])
            start, below = stop, below + weight


@inlined
def run_start(runs: Runs, start: int, stop: int, feature: int) -> int:
    """The first item from `start` to `stop` whose feature is at least `feature`."""
    while start < stop:
        middle = (start + stop) >> 1
        if runs.features[at(middle)] < feature:
            start = middle + 1
        else:
            stop = middle
    return start


@inlined
def _copy_around_zeros(runs: Runs, run: Array, feature: int, width: int, copy: Array) -> int:
    """Copy a run, leaving room for `width` items among its values. Returns where that starts."""
    zero, n_negative = runs.zero_places[at(feature)] << PLACE_SHIFT, 0
    while n_negative < len(run) and run[n_negative] < zero:
        copy[n_negative] = run[n_negative]
        n_negative += 1
    for position in range(n_negative, len(run)):
        copy[at(position + width)] = run[at(position)]
    return n_negative


@inlined
def with_one_zero(
    runs: Runs, work: Subtree, run: Array, feature: int, draw: int, copy: Array
) -> Listed:
    """The open node's list, in `copy`. The entry after the last stands for its zeros."""
    n_zeros = work.stack[0].size - len(run)
    width = min(n_zeros, 1)
    zeros_at = _copy_around_zeros(runs, run, feature, width, copy)
    if width:
        copy[zeros_at] = runs.zero_places[at(feature)] << PLACE_SHIFT | len(work.order)
    return Listed(copy[: len(run) + width], feature, draw, zeros_at if width else NONE, n_zeros)


@inlined
def fill_every_zero(runs: Runs, work: Subtree, run: Array, feature: int, copy: Array) -> None:
    """Write the open node's whole list into `copy`. This uses up `goes_left`."""
    node = work.stack[0]
    members = runs.members[node.start : node.start + node.size]
    position = _copy_around_zeros(runs, run, feature, node.size - len(run), copy)
    if len(run) < node.size:
        for item in members:
            work.goes_left[item & INDEX_MASK] = 0
        for item in run:
            work.goes_left[item & INDEX_MASK] = 1
        for item in members:
            if not work.goes_left[item & INDEX_MASK]:
                copy[position] = runs.zero_places[at(feature)] << PLACE_SHIFT | item & INDEX_MASK
                position += 1


@inlined
def divide_runs(runs: Runs, work: Subtree, left_size: int, spare: Runs) -> None:
    """Part the open node's items between its children, keeping the order."""
    node = work.stack[0]
    start, stop = runs.spans[node.start, 0], runs.spans[node.start, 1]
    items, features, n_left = runs.items[start:stop], runs.features[start:stop], 0
    for position in range(len(items)):
        item, feature = items[position], features[position]
        items[at(n_left)] = spare.items[at(position - n_left)] = item
        features[at(n_left)] = spare.features[at(position - n_left)] = feature
        n_left += work.goes_left[item & INDEX_MASK]
    for position in range(len(items) - n_left):
        items[at(n_left + position)] = spare.items[position]
        features[at(n_left + position)] = spare.features[position]
    divide_list(runs.members[node.start : node.start + node.size], work.goes_left, spare.items)
    runs.spans[node.start, 1] = runs.spans[node.start + left_size, 0] = start + n_left
    runs.spans[node.start + left_size, 1] = stop
