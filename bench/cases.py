"""Awkward tables that lead a fit through every path of the engine."""

from typing import NamedTuple

import numpy as np

from gputree import DecisionTreeClassifier, DecisionTreeRegressor

FEW, MANY = 6, 7  # the columns of categories
_MIXED = {"categorical_features": [FEW, MANY]}


class Case(NamedTuple):
    n_classes: int  # 0 for regression
    is_weighted: bool
    parameters: dict
    n_outputs: int = 1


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
    n_classes, is_weighted, parameters, n_outputs = CASES[name]
    X, y = awkward_table(n_rows, seed)
    random = np.random.default_rng(seed + 1)
    weights = random.exponential(size=n_rows) ** 3 if is_weighted else None
    if "categorical_features" in parameters:
        X, y = _with_categories(X, y, random)
    if n_outputs > 1:
        y = y[:, None] + random.standard_normal((n_rows, n_outputs)) + np.arange(n_outputs) / 2
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    if parameters.get("criterion") == "poisson":
        y = np.maximum(y + 1, 0).round()
    if is_weighted:
        weights[5::17] = 0
    else:
        X = X.astype(np.float32)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    return kind(**{"random_state": seed, **parameters, **overrides}), (X, y, weights)
