"""Every node's weight, value and impurity."""

import math
from typing import Any, NamedTuple

import numpy as np

from gputree.cpu.leaves import summarize_leaves
from gputree.engine.arithmetic import LN2, log, unit_of, wide
from gputree.engine.constraints import child_bounds, middle_of
from gputree.engine.criteria import measures_information
from gputree.engine.fixed_point import raw_weight
from gputree.engine.leaves import MEAN, VARIANCE, WEIGHT
from gputree.engine.records import (
    ABSOLUTE_ERROR,
    ERROR,
    MISSING_UNSEEN,
    UNMERGED_CRITERIA,
    Array,
    Entries,
    Rules,
)
from gputree.grow.spans import Held, merged
from gputree.jit import compiled, inlined
from gputree.nodes import LEAF, Nodes, first_entries

_HALF_TOLERANCE = 1e-12  # weights that make half of a node's but for rounding


class _Measure(NamedTuple):
    """The part of `Rules` that an impurity depends on."""

    criterion: int
    n_classes: int


def class_counts(rules: Rules) -> list[int]:
    """The number of classes in each output, which is 1 in regression."""
    if rules.n_outputs > 1 and rules.n_classes:
        return np.diff(rules.extras.class_ends, prepend=0).tolist()
    return [max(1, rules.n_classes)] * rules.n_outputs


def finish_statistics(rules: Rules, held: Held, borders: np.ndarray, nodes: Nodes) -> None:
    """What a fit with extras needs beyond `merge_summaries`, or among several outputs instead."""
    if rules.n_outputs > 1:
        _fill_outputs(held, borders, nodes)
    elif rules.criterion in UNMERGED_CRITERIA:
        _replace_variances(rules, held, nodes, 0)
    if rules.extras.features["direction"].any():
        bounds = np.empty((len(nodes.sizes), 2))
        _clip(rules.extras.features["direction"].copy(), nodes, bounds)


def _fill_outputs(held: Held, borders: np.ndarray, nodes: Nodes) -> None:
    rules, entries, _, workers = held
    impurities, first = np.zeros(len(nodes.sizes)), 0
    for output, count in enumerate(class_counts(rules)):
        own = rules._replace(n_classes=rules.n_classes and count, n_outputs=1, extras=())
        entries = entries._replace(targets=rules.extras.outputs[entries.rows, output] - first)
        summaries = summarize_leaves(own, entries, borders[:-1], borders[1:], workers)
        merge_summaries(own.criterion, own.n_classes, summaries, nodes, output)
        if rules.criterion in UNMERGED_CRITERIA:
            _replace_variances(own, Held(own, entries, None, workers), nodes, output)
        impurities += nodes.impurities
        first += own.n_classes
    nodes.impurities[:] = impurities / rules.n_outputs


@compiled
def merge_summaries(
    criterion: int, n_classes: int, summaries: np.ndarray, nodes: Nodes, output: int
) -> None:
    """Copy each leaf's summary, and merge children into their parents."""
    rules = _Measure(criterion, n_classes)
    weights, values, impurities = nodes.weights, nodes.values, nodes.impurities
    leaf = len(summaries)
    for node in range(len(weights) - 1, -1, -1):
        left, right = node + 1, wide(nodes.routes[node].right)
        own = values[node, output]
        if right == LEAF:
            leaf -= 1
            if rules.n_classes:
                for label in range(rules.n_classes):
                    own[label] = summaries[leaf, label]
            else:
                weights[node], own[0] = summaries[leaf, WEIGHT], summaries[leaf, MEAN]
                impurities[node] = summaries[leaf, VARIANCE]
        elif rules.n_classes:
            for label in range(rules.n_classes):
                own[label] = values[left, output, label] + values[right, output, label]
            _normalize(rules, nodes, left, output)
            _normalize(rules, nodes, right, output)
        else:
            _merge_moments(nodes, node, left, right, output)
        if nodes.missing_left[node] == MISSING_UNSEEN:
            nodes.missing_left[node] = weights[left] > weights[right]
    if rules.n_classes:
        _normalize(rules, nodes, wide(0), output)


@inlined
def _normalize(rules: Any, nodes: Nodes, node: Any, output: int) -> None:
    """Turn a node's weight in each class into its weight, class shares and impurity."""
    shares = nodes.values[node, output]
    weight = impurity = largest = 0.0
    for class_weight in shares:
        weight, largest = weight + class_weight, max(largest, class_weight)
    for label in range(len(shares)):
        share = shares[label] = shares[label] / weight
        if not measures_information(rules):
            impurity += share * (1.0 - share)
        elif share > 0.0:
            impurity -= share * log(share) / LN2
    nodes.weights[node] = weight
    nodes.impurities[node] = (weight - largest) / weight if rules.criterion == ERROR else impurity


@inlined
def _merge_moments(nodes: Nodes, node: int, left: int, right: Any, output: int) -> None:
    weights, variances = nodes.weights, nodes.impurities
    weights[node] = weights[left] + weights[right]
    on_left, on_right = weights[left] / weights[node], weights[right] / weights[node]
    left_mean, right_mean = nodes.values[left, output, 0], nodes.values[right, output, 0]
    distance = left_mean - right_mean
    nodes.values[node, output, 0] = on_left * left_mean + on_right * right_mean
    within = on_left * variances[left] + on_right * variances[right]
    variances[node] = within + on_left * distance * on_right * distance


def _replace_variances(rules: Rules, held: Held, nodes: Nodes, output: int) -> None:
    starts, is_leaf = first_entries(nodes), nodes.routes["right"] == LEAF
    leaf_sizes = nodes.sizes[is_leaf]
    if rules.criterion != ABSOLUTE_ERROR:
        leaves = starts[is_leaf], starts[is_leaf] + leaf_sizes, nodes.values[is_leaf, output, 0]
        largest = merged(
            held.read(_largest_deviances, *leaves), np.maximum, np.zeros(len(leaf_sizes))
        )
        found = held.read(_summed_deviances, *leaves, largest)
        sums = merged(found, np.add, np.zeros(len(leaf_sizes), np.int64))
        _fill_deviances(sums / rules.weight_scale, largest, nodes, output)
        return
    entries = held.entries
    order = np.lexsort((entries.targets, np.repeat(np.arange(len(leaf_sizes)), leaf_sizes)))
    weights = entries.weights[order] if rules.weighted else np.ones(len(order))
    pairs = np.stack([entries.targets[order], weights], axis=1)
    _fill_medians(pairs, np.empty_like(pairs), starts, nodes, output)


@inlined
def half_deviance(target: float, mean: float) -> float:
    """Poisson's."""
    ratio = target / mean
    return max(0.0, (target * log(ratio) if ratio > 0.0 else 0.0) - target + mean)


def _largest_deviances(held: Held, starts: Array, stops: Array, means: Array) -> np.ndarray:
    rules, largest = held.rules._replace(extras=()), np.zeros(len(means))
    _sum_deviances(rules, held.entries, starts, stops, means, largest, np.zeros(0, np.int64))
    return largest


def _summed_deviances(
    held: Held, starts: Array, stops: Array, means: Array, largest: Array
) -> np.ndarray:
    rules, sums = held.rules._replace(extras=()), np.zeros(len(means), np.int64)
    _sum_deviances(rules, held.entries, starts, stops, means, largest, sums)
    return sums


@compiled
def _sum_deviances(
    rules: Rules,
    entries: Entries,
    starts: Array,
    stops: Array,
    means: Array,
    largest: Array,
    sums: Array,
) -> None:
    """As integers in units of the largest term, which a first call without `sums` finds."""
    for leaf, mean in enumerate(means):
        for position in range(starts[leaf], stops[leaf]):
            term = half_deviance(entries.targets[position], mean)
            term *= raw_weight(rules, entries, position)
            if len(sums):
                sums[leaf] += int(term / unit_of(largest[leaf]) * rules.weight_scale)
            else:
                largest[leaf] = max(largest[leaf], term)


@compiled
def _fill_deviances(sums: Array, largest: Array, nodes: Nodes, output: int) -> None:
    leaf = len(sums)
    for node in range(len(nodes.sizes) - 1, -1, -1):
        mean, right, deviance = nodes.values[node, output, 0], nodes.routes[node].right, 0.0
        if right == LEAF:
            leaf -= 1
            deviance = sums[leaf] * unit_of(largest[leaf])
        else:
            for child in (node + 1, wide(right)):
                apart = half_deviance(nodes.values[child, output, 0], mean)
                deviance += nodes.weights[child] * (nodes.impurities[child] + apart)
        nodes.impurities[node] = deviance / nodes.weights[node]


@inlined
def _merge_sorted(pairs: Array, n_left: int, spare: Array) -> None:
    for position in range(n_left):
        spare[position, 0], spare[position, 1] = pairs[position, 0], pairs[position, 1]
    left, right = 0, n_left
    while left < n_left:
        place = left + right - n_left
        if right == len(pairs) or spare[left, 0] <= pairs[right, 0]:
            pairs[place, 0], pairs[place, 1] = spare[left, 0], spare[left, 1]
            left += 1
        else:
            pairs[place, 0], pairs[place, 1] = pairs[right, 0], pairs[right, 1]
            right += 1


@compiled
def _fill_medians(pairs: Array, spare: Array, starts: Array, nodes: Nodes, output: int) -> None:
    """`pairs` are the entries' targets and weights, sorted within each leaf."""
    for node in range(len(starts) - 1, -1, -1):
        own, half = pairs[starts[node] : starts[node] + nodes.sizes[node]], nodes.weights[node] / 2
        if nodes.routes[node].right != LEAF:
            _merge_sorted(own, nodes.sizes[node + 1], spare)
        middle, below = 0, own[0, 1]
        while below < half * (1.0 - _HALF_TOLERANCE):
            middle += 1
            below += own[middle, 1]
        median = own[middle, 0]
        if below <= half * (1.0 + _HALF_TOLERANCE) and own[middle + 1, 0] > median:
            median = median / 2 + own[middle + 1, 0] / 2
        error = 0.0
        for position in range(len(own)):
            error += own[position, 1] / nodes.weights[node] * abs(own[position, 0] - median)
        nodes.values[node, output, 0], nodes.impurities[node] = median, error


@compiled
def _clip(directions: Array, nodes: Nodes, bounds: Array) -> None:
    """Bound each value anew from the final ones above it, so that no rounding breaks the order."""
    values, last = nodes.values[:, 0], nodes.values.shape[2] - 1
    bounds[0, 0], bounds[0, 1] = -math.inf, math.inf
    for node, route in enumerate(nodes.routes):
        floor, ceiling = bounds[node, 0], bounds[node, 1]
        clipped = min(max(values[node, last], floor), ceiling)
        if clipped != values[node, last]:
            values[node, 0] = 1.0 - clipped  # the first of two classes; else overwritten
            values[node, last] = clipped
        if route.right != LEAF:
            middle = middle_of(floor, ceiling, values[node + 1, last], values[route.right, last])
            for branch, child in enumerate((node + 1, wide(route.right))):
                bounds[child, 0], bounds[child, 1] = child_bounds(
                    directions[route.feature], branch, floor, ceiling, middle
                )
