"""Why this split: each column's best test in one node, found by a stump on that column alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from gputree import tables
from gputree.cpu.taking import take_columns
from gputree.engine.records import NONE
from gputree.estimators.features import feature_names
from gputree.estimators.parameters import is_int
from gputree.rules.conditions import Branching, Wording
from gputree.rules.masks import ABOVE, AT_MOST, conditions_of
from gputree.tree import Tree


class Stump(NamedTuple):
    tree: Tree
    gain: float
    ratio: float


def path_to(tree: Tree, node: Any) -> list[int]:
    """The nodes from the root down to it."""
    if not is_int(node, 0, tree.node_count - 1):
        raise ValueError(f"node must be an int from 0 to {tree.node_count - 1}. Got {node!r}.")
    path = [int(node)]
    while (parent := tree.parents.item(path[-1])) != NONE:
        path.append(parent)
    return path[::-1]


def parts_in(tree: Tree, node: int, table: Any) -> np.ndarray:
    """How much of each row of an encoded host table reaches a classic tree's node."""
    (records, categories), weights = conditions_of(tree), tree.weighted_n_node_samples
    rows, parts = np.arange(table.shape[0]), np.ones(table.shape[0])
    for child in path_to(tree, node)[1:]:
        (feature, kind, threshold, start, stop), parent = (
            records[child].tolist(),
            tree.parents[child],
        )
        values = take_columns(table, rows, slice(feature, feature + 1))[0].astype(float)
        if kind in (AT_MOST, ABOVE):
            parts *= np.where(np.isnan(values), 1, (values > threshold) == (kind == ABOVE))
        else:
            parts *= np.isin(values, categories[start:stop]) | np.isnan(values)
        if tree.branches.categories[tree.branches.starts[parent]] >= 0:
            parts[np.isnan(values)] *= weights[child] / weights[parent]
        else:  # missing values have a branch
            parts[np.isnan(values)] *= categories[start] < 0
    return parts


def check_reached(n_rows: int, node: int) -> None:
    if not n_rows:
        raise ValueError(f"No row of X that has weight reaches node {node}.")


def _children_of(stump: Tree) -> tuple[np.ndarray, float]:
    """Their shares of the weight, and their mean impurity."""
    shares = stump.weighted_n_node_samples[1:] / stump.weighted_n_node_samples[0]
    return shares, float(shares @ stump.impurity[1:])


def binary_stump(tree: Tree) -> Stump:
    shares, impurity = _children_of(tree)
    gain = max(0.0, tree.impurity[0] - impurity)
    return Stump(tree, gain, gain / (-(shares @ np.log2(shares)) or 1.0))


def split_table(
    model: Any,
    tree: Tree,
    node: int,
    source: Any,
    fit: Callable[[int, Any], Stump],
) -> Bunch:
    """`fit` takes a feature's number, and a table of that column of the source alone."""
    names = tables.names_of(source)
    features = list(map(str, names or feature_names(model)))
    tests, figures = [""] * len(features), np.full((3, len(features)), np.nan)
    for feature, name in enumerate(features):
        stump = fit(feature, source[:, feature : feature + 1])
        if stump.tree.node_count > 1:
            branching, wording = Branching(stump.tree), Wording([name], stump.tree.schema)
            conditions = map(branching.condition, branching.children(0))
            tests[feature] = " | ".join(wording(condition) for condition in conditions)
            figures[:, feature] = stump.gain, stump.ratio, _children_of(stump.tree)[1]
    gain, ratio, impurity = figures
    is_chosen = np.arange(len(features)) == tree.feature[node]
    return Bunch(
        feature=features,
        test=tests,
        gain=gain,
        gain_ratio=ratio,
        impurity=impurity,
        is_chosen=is_chosen,
    )
