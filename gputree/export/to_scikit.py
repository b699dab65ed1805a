"""A model as one of scikit-learn's own estimators, whose private fields this fills in."""

import copy
from typing import Any

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.tree._tree import NODE_DTYPE
from sklearn.tree._tree import Tree as TheirTree

from gputree.devices import to_host
from gputree.estimators.base import BaseDecisionTree
from gputree.estimators.boosting_base import BaseBoosting
from gputree.estimators.classic_base import BaseClassicTree
from gputree.estimators.features import feature_names
from gputree.export.view import check_model
from gputree.nodes import sums_to_root
from gputree.tables.codings import Schema
from gputree.tree import Tree

_FITTED = (
    "classes_",
    "n_classes_",
    "n_outputs_",
    "n_features_in_",
    "feature_names_in_",
    "max_features_",
    *("oob_score_", "oob_prediction_", "oob_decision_function_"),
)
_NEAREST = {"gain_ratio": "entropy", "error": "gini", "friedman_mse": "squared_error"}


def _check_columns(model: Any, schema: Schema) -> None:
    for name, coding in zip(feature_names(model), schema, strict=False):
        if coding.changes_numbers:
            kind = "times or very large integers" if coding.categories is None else "categories"
            raise ValueError(
                f"{name!r} holds {kind}, and scikit-learn's trees can only be given numbers."
            )


def _twin(model: Any, **changes: Any) -> Any:
    """An estimator of the same name, fitted on a tiny table so that it has every private field."""
    name = next(own.__name__ for own in type(model).__mro__ if own.__module__.startswith("gputree"))
    kind = getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name)
    twin, n_features = kind(**changes), model.n_features_in_
    is_boosted = isinstance(model, BaseBoosting)
    y = np.tile(getattr(model, "classes_", [1, 2]) if is_boosted else [1, 2], 2)
    twin.fit(np.zeros((len(y), n_features)), y)
    ours, theirs = model.get_params(), twin.get_params()
    kept = {
        name: ours[name]
        for name in ours.keys() & theirs.keys() - {"categorical_features", "verbose"}
    }
    if "criterion" in kept:
        kept["criterion"] = _NEAREST.get(kept["criterion"], kept["criterion"])
        kept["ccp_alpha"] = getattr(model, "ccp_alpha_", kept["ccp_alpha"])
    vars(twin).update({name: vars(model)[name] for name in _FITTED if name in vars(model)})
    return twin.set_params(**kept)


def _their_tree(tree: Tree, names: list[str], pattern: Any) -> TheirTree:
    for feature, threshold in tree.fragile[np.isin(tree.fragile[:, 1], tree.threshold)].tolist():
        if ((tree.feature == feature) & (tree.threshold == threshold)).any():
            raise ValueError(
                f"The split of {names[int(feature)]!r} at {threshold!r} parts values that float32 "
                "cannot tell apart, and scikit-learn rounds X to float32. Fit on float32 values."
            )
    nodes = np.zeros(tree.node_count, NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = tree.children_left, tree.children_right
    for field in NODE_DTYPE.names:
        if hasattr(tree, field):
            nodes[field] = getattr(tree, field)
    shape = tree.n_features, tree.n_classes.astype(np.intp), tree.n_outputs
    theirs = TheirTree(*shape, *pattern.__reduce__()[1][3:])
    depth = tree.compute_node_depths().max() - 1  # a loaded forest's `max_depth` may be wrong
    state = {"max_depth": depth, "node_count": tree.node_count, "nodes": nodes}
    theirs.__setstate__({**state, "values": tree.value.copy()})
    return theirs


def _of_trees(models: Any) -> list[Any]:
    pattern, converted = _twin(models[0]), []
    for model in models:
        twin = copy.copy(pattern).set_params(random_state=model.random_state)
        twin.tree_ = _their_tree(model.tree_, feature_names(model), pattern.tree_)
        converted.append(twin)
    return converted


def _of_boosting(model: Any, X: Any) -> Any:
    if X is None:
        raise ValueError(
            "scikit-learn's boosted trees count their rows, for SHAP. Pass the training X."
        )
    grove, table = model._grove, to_host(model._encode_for_training(X, model._grove.schema))
    by_number = {own: name for name, own in reversed(model._criteria.items())}
    loss = by_number.get(model._fitted_loss, model.loss)  # which may have been set anew since
    twin, predictors = _twin(model, max_iter=1, early_stopping=False, loss=loss), []
    for tree in map(grove.bare_tree, range(len(grove))):
        counts = np.bincount(
            tree.look_up(table, False, (), model.n_jobs), minlength=tree.node_count
        )
        nodes = np.zeros(tree.node_count, PREDICTOR_RECORD_DTYPE)
        values = np.nan_to_num(tree.value[:, 0, 0])
        counts, totals = sums_to_root(tree.parents, np.column_stack([counts, counts * values])).T
        nodes["is_leaf"], nodes["count"] = (is_leaf := tree.feature < 0), counts
        nodes["value"] = np.where(is_leaf, values, totals / np.maximum(counts, 1))
        nodes["feature_idx"], nodes["num_threshold"] = np.maximum(tree.feature, 0), tree.threshold
        nodes["left"], nodes["right"] = np.maximum([tree.children_left, tree.children_right], 0)
        nodes["depth"] = tree.compute_node_depths() - 1
        nodes["missing_go_to_left"] = tree.missing_go_to_left
        predictors.append(TreePredictor(nodes, *np.zeros((2, 0, 8), np.uint32)))
    width = len(grove.base)
    twin._predictors = [predictors[first : first + width] for first in range(0, len(grove), width)]
    twin._baseline_prediction = grove.base[None].copy()
    return twin


def to_sklearn(model: Any, X: Any = None) -> Any:
    """The scikit-learn estimator of the same name, which predicts the same on float32 rows.

    Only a boosted model takes `X`, its training rows.
    """
    check_model(model)
    if isinstance(model, BaseClassicTree):
        raise ValueError("scikit-learn's trees have no multiway splits, fractional rows or rules.")
    if isinstance(model, BaseBoosting):
        _check_columns(model, model._grove.schema)
        return _of_boosting(model, X)
    if X is not None:
        raise ValueError("Only a boosted model needs X.")
    trees = [model] if isinstance(model, BaseDecisionTree) else model.estimators_
    _check_columns(model, trees[0].tree_.schema)
    converted = _of_trees(trees)
    if isinstance(model, BaseDecisionTree):
        return converted[0]
    twin = _twin(model, n_estimators=1)
    twin.estimators_ = converted
    del twin._n_samples  # its own draws were not ours, so it must not list any
    for tree in converted:  # the forest checks the names, and hands its trees an array
        vars(tree).pop("feature_names_in_", None)
    return twin
