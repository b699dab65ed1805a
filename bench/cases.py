"""Awkward tables that lead a fit through every path of the engine."""

import numpy as np

from gputree import DecisionTreeClassifier, DecisionTreeRegressor

# The targets' classes (0 for regression), whether rows are weighted, and the parameters.
CASES = {
    "two classes": (2, False, {}),
    "two classes, entropy, weights": (2, True, {"criterion": "entropy"}),
    "five classes": (5, False, {"min_samples_leaf": 3}),
    "five classes, entropy, weights": (5, True, {"criterion": "entropy", "max_features": 2}),
    "regression": (0, False, {"max_leaf_nodes": 40}),
    "regression, weights": (0, True, {"min_samples_leaf": 4, "min_impurity_decrease": 1e-6}),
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


def make_case(name, n_rows, seed=0, **overrides):
    """An unfitted model, and the arguments of its `fit`."""
    n_classes, is_weighted, parameters = CASES[name]
    X, y = awkward_table(n_rows, seed)
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    weights = None
    if is_weighted:
        weights = np.random.default_rng(seed + 1).exponential(size=n_rows) ** 3
        weights[5::17] = 0
    else:
        X = X.astype(np.float32)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    return kind(**{"random_state": seed, **parameters, **overrides}), (X, y, weights)
