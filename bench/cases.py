"""Awkward tables that lead a fit through every path of the engine."""

from typing import NamedTuple

import numpy as np

import gputree

FEW, MANY = 6, 7  # the columns of categories
_MIXED = {"categorical_features": [FEW, MANY]}


class Case(NamedTuple):
    n_classes: int  # 0 for regression
    is_weighted: bool
    parameters: dict
    n_outputs: int = 1
    family: str = "DecisionTree"


CASES = {
    "two classes": Case(2, False, {}),
    "two classes, entropy, weights": Case(2, True, {"criterion": "entropy"}),
    "five classes": Case(5, False, {"min_samples_leaf": 3}),
    "five classes, entropy, weights": Case(5, True, {"criterion": "entropy", "max_features": 2}),
    "regression": Case(0, False, {"max_leaf_nodes": 40}),
    "regression, weights": Case(0, True, {"min_samples_leaf": 4, "min_impurity_decrease": 1e-6}),
    "categories": Case(2, False, _MIXED),
    "categories, five classes": Case(5, True, {**_MIXED, "max_features": 4}),
    "categories, regression": Case(0, False, {**_MIXED, "min_samples_leaf": 3}),
    "gain ratio": Case(
        2,
        False,
        {**_MIXED, "criterion": "gain_ratio", "max_leaf_nodes": 30, "min_samples_leaf": 15},
    ),
    "gain ratio, five classes": Case(
        5, True, {**_MIXED, "criterion": "gain_ratio", "min_samples_leaf": 15}
    ),
    "error": Case(2, True, {**_MIXED, "criterion": "error", "min_samples_leaf": 3}),
    "error, two outputs": Case(3, False, {**_MIXED, "criterion": "error"}, 2),
    "poisson": Case(0, True, {**_MIXED, "criterion": "poisson", "min_weight_fraction_leaf": 0.01}),
    "poisson, two outputs": Case(0, False, {**_MIXED, "criterion": "poisson"}, 2),
    "three outputs": Case(0, True, _MIXED, 3),
    "monotonic": Case(0, False, {**_MIXED, "monotonic_cst": [1, 1, -1, 0, 1, 0, 0, 0]}),
    "random": Case(3, False, {**_MIXED, "splitter": "random", "max_features": 3}),
}


def _forest(n_classes, is_weighted, n_outputs=1, family="RandomForest", **parameters):
    return Case(n_classes, is_weighted, {"n_estimators": 3, **parameters}, n_outputs, family)


def _boosting(n_classes, is_weighted, **parameters):
    usual = {"max_iter": 3, "max_leaf_nodes": 9, "min_samples_leaf": 5, "early_stopping": True}
    return Case(n_classes, is_weighted, {**usual, **parameters}, 1, "HistGradientBoosting")


FORESTS = {
    "forest": _forest(2, False),
    "forest, five classes": _forest(5, True, class_weight="balanced_subsample", max_features=1),
    "forest, regression": _forest(0, True, max_leaf_nodes=30, max_samples=0.5),
    "forest, categories": _forest(
        3, False, **_MIXED, max_features=2, min_weight_fraction_leaf=0.01
    ),
    "forest, poisson": _forest(0, False, 2, **_MIXED, criterion="poisson", min_samples_leaf=3),
    "extra trees": _forest(2, False, family="ExtraTrees", **_MIXED, min_samples_leaf=2),
}
BOOSTING = {
    "boosting": _boosting(2, False, max_leaf_nodes=None, max_depth=4),
    "boosting, three classes": _boosting(3, True, **_MIXED, max_iter=2, max_features=0.5),
    "boosting, regression": _boosting(0, False, **_MIXED, subsample=0.5, l2_regularization=3.0),
    "boosting, poisson": _boosting(0, True, loss="poisson", interaction_cst=[[0, 1], [1, 2]]),
    "boosting, gamma": _boosting(0, False, loss="gamma", interaction_cst="pairwise"),
    "boosting, quantile": _boosting(
        0, True, loss="quantile", quantile=0.8, subsample=0.7, monotonic_cst=[1, 1, -1, 0, 1, 0]
    ),
}
CLASSIC = {
    "ID3": Case(3, False, {"categorical_features": [2, 5, FEW, MANY], "max_depth": 3}, 1, "ID3"),
    "C4.5": Case(2, False, _MIXED, 1, "C45"),
    "C4.5, five classes, rules": Case(5, True, {**_MIXED, "rules": True}, 1, "C45"),
    "C5.0, winnowed, boosted": Case(2, False, {**_MIXED, "winnow": True, "trials": 2}, 1, "C50"),
    "C5.0, three classes, costs": Case(
        3, False, {**_MIXED, "costs": [[0, 1, 2], [1, 0, 1], [3, 1, 0]]}, 1, "C50"
    ),
}


def awkward_table(n_rows, seed=0):
    """Columns that are smooth, heavy-tailed, discrete, mostly zero, partly missing and constant."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, 6))
    y = np.sin(6 * X[:, 0]) + X[:, :5].sum(axis=1) / 2 + random.standard_normal(n_rows) / 3
    X[:, 1] = np.exp(4 * X[:, 1])
    X[:, 2] = X[:, 2].round()
    X[:, 3] = np.maximum(X[:, 3], 1) - 1
    X[random.random(n_rows) < 0.2, 4] = np.nan
    X[(y > 1) & (random.random(n_rows) < 0.2), 0] = np.nan
    X[:, 5] = 7
    X[:2, 1] = np.inf, -np.inf
    return X, y


def _with_categories(X, y, random):
    """Two more columns: one of few categories, and one of more than 255 in a large table."""
    for count in (5, max(3, len(X) // 20)):
        column = random.integers(count, size=len(X))
        y = y + random.standard_normal(count)[column]
        X = np.column_stack([X, np.where(random.random(len(X)) < 0.1, np.nan, column)])
    return X, y


def make_case(name, n_rows, seed=0, **overrides):
    """An unfitted model, and the arguments of its `fit`."""
    cases = CASES | FORESTS | BOOSTING | CLASSIC
    n_classes, is_weighted, parameters, n_outputs, family = cases[name]
    X, y = awkward_table(n_rows, seed)
    random = np.random.default_rng(seed + 1)
    weights = random.exponential(size=n_rows) ** 3 if is_weighted else None
    if "categorical_features" in parameters:
        X, y = _with_categories(X, y, random)
    if n_outputs > 1:
        y = y[:, None] + random.standard_normal((n_rows, n_outputs)) + np.arange(n_outputs) / 2
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    if "poisson" in parameters.values():
        y = np.maximum(y + 1, 0).round()
    if "gamma" in parameters.values():
        y = np.exp(y)
    if is_weighted:
        weights[5::17] = 0
    else:
        X = X.astype(np.float32)
    kind = getattr(gputree, family + ("Classifier" if n_classes else "Regressor"))
    if family == "ID3":
        X = X[:, parameters["categorical_features"]]
        parameters = {**parameters, "categorical_features": [True] * X.shape[1]}
    seeded = {} if name in CLASSIC else {"random_state": seed}
    return kind(**{**seeded, **parameters, **overrides}), (X, y, weights)
