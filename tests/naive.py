"""Slow, obvious versions of what the engine does fast."""

import itertools

import numpy as np
from scipy.special import xlogy


def median(y, weights):
    """The middle of the values that minimize the weighted distance."""
    distances = np.abs(y[:, None] - y) @ weights
    best = y[distances <= distances.min() * (1 + 1e-13)]
    return (best.min() + best.max()) / 2


def impurity(y, weights, criterion):
    if y.ndim == 2:
        return np.mean([impurity(output, weights, criterion) for output in y.T])
    if criterion == "absolute_error":
        return np.average(np.abs(y - median(y, weights)), weights=weights)
    if criterion in ("squared_error", "poisson"):
        mean = np.average(y, weights=weights)
        if criterion == "poisson":
            return np.average(xlogy(y, y / mean), weights=weights) if mean else np.inf
        return np.average((y - mean) ** 2, weights=weights)
    shares = np.array([weights[y == label].sum() for label in np.unique(y)]) / weights.sum()
    if criterion == "error":
        return 1 - shares.max()
    return 1 - np.sum(shares**2) if criterion == "gini" else -np.sum(shares * np.log2(shares))


def score(y, weights, criterion, left):
    """The decrease in impurity, times the node's weight. A gain ratio divides that."""
    whole, *sides = (
        weights[part].sum() * impurity(y[part], weights[part], criterion)
        for part in (slice(None), left, ~left)
    )
    return (whole - sum(sides)) / (
        impurity(left, weights, "entropy") if criterion == "gain_ratio" else 1
    )


def all_cuts(column, is_categorical):
    """Every way to part rows by a threshold or a subset, with missing values on either side."""
    missing = np.isnan(column)
    values = np.unique(column[~missing])
    cuts = (column <= value for value in values)
    if is_categorical:
        sizes = range(1, len(values) + 1)
        cuts = (np.isin(column, s) for size in sizes for s in itertools.combinations(values, size))
    for left in cuts:
        yield left
        if missing.any():
            yield left | missing


def best_score(X, y, weights, criterion, is_allowed, is_categorical=None):
    """None if no cut is allowed."""
    kinds = np.zeros(X.shape[1]) if is_categorical is None else is_categorical
    cuts = (
        left for column, kind in zip(X.T, kinds, strict=True) for left in all_cuts(column, kind)
    )
    scores = (
        score(y, weights, criterion, left) for left in cuts if not left.all() and is_allowed(left)
    )
    return max((each for each in scores if np.isfinite(each)), default=None)


def goes_left(tree, node, X):
    values, missing_left = (
        X[:, tree.feature[node]].astype(np.float64),
        tree.missing_go_to_left[node] > 0,
    )
    if isinstance(cut := tree.cut(node), np.ndarray):
        return np.isin(values, cut) != missing_left
    return np.where(np.isnan(values), missing_left, values <= tree.threshold[node])


def walk(tree, X):
    """Each node, with the rows that reach it and its depth."""
    waiting = [(0, np.arange(len(X)), 0)]
    while waiting:
        node, rows, depth = waiting.pop()
        yield node, rows, depth
        if tree.children_left[node] != -1:
            left = goes_left(tree, node, X[rows])
            waiting.append((tree.children_right[node], rows[~left], depth + 1))
            waiting.append((tree.children_left[node], rows[left], depth + 1))


def apply(tree, X):
    leaves = np.empty(len(X), int)
    for node, rows, _ in walk(tree, X):
        leaves[rows] = node  # a row's last node is its leaf
    return leaves
