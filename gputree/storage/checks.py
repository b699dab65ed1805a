"""Compiled code trusts a model's indices and sizes, so those from a file are checked here first."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gputree.engine.records import MAX_ROWS, Array, read_only
from gputree.estimators.base import BaseDecisionTree
from gputree.estimators.boosting_base import BaseBoosting
from gputree.estimators.classic_base import BaseClassicTree
from gputree.estimators.common import classes_of
from gputree.estimators.forest_base import BaseForest
from gputree.estimators.parameters import check_parameters, is_int
from gputree.forests.forest import Addition, Forest
from gputree.grove import Grove
from gputree.jit import compiled
from gputree.nodes import LEAF, UNDEFINED
from gputree.rules.book import RULE, RuleBook
from gputree.rules.masks import AMONG, CONDITION
from gputree.tables.codings import Schema
from gputree.tables.reading import MAX_FEATURES
from gputree.tree import Tree


def _need(holds: Any, what: str) -> None:
    if not (holds.all() if isinstance(holds, np.ndarray) else holds):
        raise ValueError(f"its {what} are wrong")


def _need_array(array: Any, dtype: Any, shape: tuple, what: str) -> None:
    _need(isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape, what)


def _check_starts(starts: Any, n_runs: int, n_listed: int, what: str) -> np.ndarray:
    """Returns the runs' lengths."""
    _need_array(starts, np.int64, (n_runs + 1,), what)
    _need(starts[0] == 0 and starts[-1] == n_listed and (starts[:-1] <= starts[1:]).all(), what)
    return np.diff(starts)


def _count_categories(schema: Schema, n_features: int) -> np.ndarray:
    """Each feature's, or 0 if it has none."""
    _need(is_int(n_features, 1, MAX_FEATURES) and len(schema) in (0, n_features), "columns")
    counts = np.zeros(n_features, np.int64)
    for feature, (dtype, _, categories, levels) in enumerate(schema):
        _need(
            isinstance(dtype, np.dtype) and (categories is None or categories.ndim == 1), "columns"
        )
        _need(levels is None or (levels.ndim == 1 and levels.dtype.kind in "iu"), "columns")
        counts[feature] = 0 if categories is None else len(categories)
    return counts


def _check_routes(routes: np.ndarray, schema: Schema, counts: np.ndarray) -> np.ndarray:
    """Returns which are splits."""
    is_split = routes["feature"] != UNDEFINED
    _check_tests(routes.take(np.flatnonzero(is_split)), schema, counts)
    return is_split


def _check_tests(tests: np.ndarray, schema: Schema, counts: np.ndarray) -> None:
    """Of splits or of conditions, whose thresholds are NaN where they list categories."""
    features, thresholds = tests["feature"], tests["threshold"]
    _need(features.min(initial=0) >= 0 and features.max(initial=0) < len(counts), "features")
    _need(counts[features[np.isnan(thresholds)]] > 0, "categories")
    for feature, coding in enumerate(schema):
        if coding.levels is not None:
            own = thresholds[(features == feature) & (thresholds != np.inf)]
            _need((own > -1) & (own < len(coding.levels)), "thresholds")


def _check_listed(categories: Any, limits: np.ndarray, least: int = 0) -> None:
    _need((categories >= least) & (categories < limits), "categories")


@compiled
def _are_depth_first(routes: Array, roots: Array, rights: Array) -> bool:
    """After a leaf comes the right child that has waited least. A tree's end waits longest."""
    for tree in range(len(roots) - 1):
        own, n_waiting = routes[roots[tree] : roots[tree + 1]], 1
        rights[0], is_sound = len(own), True
        for node in range(len(own)):
            is_split = own[node].feature != UNDEFINED
            rights[n_waiting] = own[node].right
            n_waiting += 2 * is_split - 1
            is_sound &= is_split | (rights[n_waiting] == node + 1)
            if n_waiting == 0:
                break
        if n_waiting or not is_sound:
            return False
    return True


def _check_binary(
    routes: np.ndarray,
    roots: np.ndarray,
    missing_left: Any,
    subsets: Any,
    schema: Schema,
    counts: np.ndarray,
) -> None:
    """Trees end to end."""
    sizes = _check_starts(roots, len(roots) - 1, len(routes), "roots")
    _need(sizes.min() > 0, "roots")
    _need_array(missing_left, np.uint8, routes.shape, "sides for missing values")
    _need(missing_left.max() <= 1, "sides for missing values")
    is_split = _check_routes(routes, schema, counts)
    _need(
        _are_depth_first(routes, read_only(roots), np.empty(sizes.max() + 2, np.int64)), "children"
    )
    is_subset = is_split & np.isnan(routes["threshold"])
    if not subsets:
        return _need(~is_subset, "subsets")
    _need_array(subsets.categories, np.float32, (len(subsets.categories),), "subsets")
    lengths = _check_starts(subsets.starts, len(routes), len(subsets.categories), "subsets")
    _need((lengths > 0) == is_subset, "subsets")
    return _check_listed(subsets.categories, counts[np.repeat(routes["feature"], lengths)])


def _check_branching(tree: Tree, counts: np.ndarray) -> None:
    (starts, categories, children), routes = tree.branches, tree.nodes.routes
    n_nodes, is_split = tree.node_count, _check_routes(routes, tree.schema, counts)
    _need_array(categories, np.float32, (len(categories),), "branches")
    _need_array(children, np.int32, categories.shape, "branches")
    lengths = _check_starts(starts, n_nodes, len(children), "branches")
    splits = np.repeat(np.arange(n_nodes), lengths)
    _need((lengths > 0) == is_split, "branches")
    _need(is_split | ~np.isnan(routes["threshold"]), "thresholds")
    _need((children > splits) & (children < n_nodes), "children")
    parents, is_cut = tree.parents, is_split & ~np.isnan(routes["threshold"])
    _need(
        (parents[children] == splits).all() and (parents[1:] >= 0).all() and not tree.subsets,
        "children",
    )
    ends = np.arange(n_nodes) + tree.spans  # depth first, each subtree lies within its parent's
    _need(ends[1:] <= ends[parents[1:]], "children")
    lasts = np.full(n_nodes, LEAF)
    np.maximum.at(lasts, splits, children)
    _need((lasts == routes["right"]).all() and (lengths[is_cut] == 2).all(), "children")
    _need(counts[routes["feature"][is_cut]] == 0, "thresholds")
    _check_listed(categories, np.where(is_cut[splits], 2, counts[routes["feature"][splits]]), -1)


def _check_tree(tree: Any, n_features: int, n_classes: list[int]) -> None:
    _need(isinstance(tree, Tree) and tree.node_count > 0 and tree.n_features == n_features, "trees")
    nodes, counts = tree.nodes, _count_categories(tree.schema, tree.n_features)
    _need(tree.n_classes.tolist() == n_classes, "trees")
    _need_array(nodes.values, float, (tree.node_count, len(n_classes), max(n_classes)), "values")
    for array, dtype in (
        (nodes.sizes, np.int32),
        (nodes.weights, float),
        (nodes.impurities, float),
    ):
        _need_array(array, dtype, nodes.routes.shape, "statistics")
    _need_array(tree.fragile, float, (len(tree.fragile), 2), "fragile splits")
    _need(
        (nodes.weights > 0) & ((tree.feature == UNDEFINED) == (tree.children_right == LEAF)),
        "nodes",
    )
    if tree.branches:
        _check_branching(tree, counts)
    else:
        roots = np.array([0, tree.node_count])
        _check_binary(nodes.routes, roots, nodes.missing_left, tree.subsets, tree.schema, counts)
    _need(tree.max_depth == tree.compute_node_depths().max() - 1, "depths")


def _check_grove(grove: Any, n_features: int, width: int) -> None:
    _need(isinstance(grove, Grove) and len(grove) > 0 and grove.n_features == n_features, "trees")
    routes, missing_left, subsets, roots, shares = grove.ensemble
    _need_array(grove.base, float, (width,), "base values")
    _need_array(shares, float, (max(1, len(shares)), width), "shares")
    counts = _count_categories(grove.schema, grove.n_features)
    _check_binary(routes, roots, missing_left, subsets, grove.schema, counts)
    channels = routes["right"][routes["feature"] < 0]
    _need(channels.min() > -len(shares) and channels.max() < width, "leaves")


def _check_draws(fit: Addition) -> None:
    _need(is_int(fit.n_rows, 1, MAX_ROWS), "draws")
    if fit.bootstrap:
        n_rows, n_draws, cumulative = fit.bootstrap
        _need(n_rows == fit.n_rows and is_int(n_draws, 1, MAX_ROWS), "draws")
        _need_array(
            cumulative, float, (len(cumulative) if len(cumulative) < 2 else n_rows,), "draws"
        )
        _need((cumulative == np.floor(cumulative)) & (np.diff(cumulative, prepend=0) >= 0), "draws")
        _need(len(cumulative) < 2 or 1 <= cumulative[-1] <= 2**53, "draws")


def _check_forest(forest: Any, n_features: int, n_classes: list[int], has_classes: bool) -> None:
    _need(isinstance(forest, Forest) and forest.n_classes == n_classes, "trees")
    width = len(n_classes) * max(n_classes)
    _check_grove(forest.grove, n_features, width)
    _need(len(forest.grove) == len(forest) == len(forest.origins()), "trees")
    for fit in forest.fits:
        _check_draws(fit)
    for own, n_nodes in zip(
        forest.remainders, np.diff(forest.grove.ensemble.roots).tolist(), strict=True
    ):
        n_leaves, is_whole = n_nodes // 2 + 1, own.split_values is not None
        _need(is_int(own.max_depth, 0, n_leaves), "depths")
        _need(is_int(own.criterion, 0, 9) and own.sizes.shape == (n_leaves,), "statistics")
        _need(
            is_whole or (len(n_classes) == 1 and has_classes == (own.impurities is None)),
            "statistics",
        )
        _need(own.weights.shape == (n_nodes if is_whole else n_leaves,), "statistics")
        _need(own.impurities is None or own.impurities.shape == own.weights.shape, "statistics")
        _need(not is_whole or own.split_values.shape == (n_leaves - 1, width), "statistics")


def _check_book(book: Any, tree: Tree) -> None:
    _need(isinstance(book, RuleBook) and book.n_classes == tree.max_n_classes, "rules")
    (records, categories), rules = book.conditions, book.rules
    _need_array(rules, RULE, (max(1, len(rules)),), "rules")
    _need_array(records, CONDITION, (len(records),), "conditions")
    _need_array(categories, np.int32, (len(categories),), "conditions")
    _need((rules["label"] >= 0) & (rules["label"] < book.n_classes), "rules")
    _need(_check_starts(book.borders, len(rules) - 1, len(records), "rules") > 0, "rules")
    counts, is_among = _count_categories(tree.schema, tree.n_features), records["kind"] == AMONG
    _check_tests(records, tree.schema, counts)
    starts = np.append(records["start"], len(categories))
    lengths = _check_starts(starts, len(records), len(categories), "conditions")
    _need((records["stop"] == starts[1:]) & ((lengths > 0) == is_among), "conditions")
    _need(is_among == np.isnan(records["threshold"]), "conditions")
    _check_listed(categories, counts[np.repeat(records["feature"], lengths)])


def _check_classic(model: Any, n_features: int, n_classes: int) -> None:
    _need(
        len(model._trees) > 0 and model._is_used.shape == model._is_winnowed.shape == (n_features,),
        "trees",
    )
    _need(model._costs is None or model._costs.shape == (n_classes, n_classes), "costs")
    _need(model._factors.shape == (max(2, n_classes),), "costs")
    for tree, book in zip(model._trees, model._books, strict=True):
        _check_tree(tree, n_features, [max(2, n_classes)])
        _need(bool(tree.branches), "trees")
        if book is not None:
            _check_book(book, tree)


def check_loaded(model: Any) -> None:
    check_parameters(model, model._own_checks)
    n_features, has_classes = model.n_features_in_, is_classifier(model)
    _need(all(own.ndim == 1 and len(own) > 0 for own in classes_of(model)), "classes")
    n_outputs = vars(model).get("n_outputs_", 1)
    _need(
        is_int(n_outputs, 1, 2**16) and len(classes_of(model)) == n_outputs * has_classes, "classes"
    )
    n_classes = [len(own) for own in classes_of(model)] or [1] * n_outputs
    for name in ("feature_names_in_", "is_categorical_"):
        _need(vars(model).get(name) is None or vars(model)[name].shape == (n_features,), "columns")
    if isinstance(model, BaseClassicTree):
        _check_classic(model, n_features, math.prod(n_classes))
    elif isinstance(model, BaseForest):
        _check_forest(model._forest, n_features, n_classes, has_classes)
    elif isinstance(model, BaseBoosting):
        _check_grove(model._grove, n_features, width := n_classes[0] if n_classes[0] > 2 else 1)
        _need(len(model._grove) % width == 0 and is_int(model._fitted_loss, 0), "trees")
    else:
        _need(isinstance(model, BaseDecisionTree) and not model.tree_.branches, "trees")
        _check_tree(model.tree_, n_features, n_classes)
