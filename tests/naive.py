"""Slow, obvious versions of what the engine does fast."""

import numpy as np


def impurity(y, weights, criterion):
    if criterion == "squared_error":
        return np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    shares = np.array([weights[y == label].sum() for label in np.unique(y)]) / weights.sum()
    return 1 - np.sum(shares**2) if criterion == "gini" else -np.sum(shares * np.log2(shares))


def gain(y, weights, criterion, left):
    """The decrease in impurity, times the node's weight."""
    whole, *sides = (
        weights[part].sum() * impurity(y[part], weights[part], criterion)
        for part in (slice(None), left, ~left)
    )
    return whole - sum(sides)


def all_cuts(column):
    """Every way to part rows by a threshold, with missing values on either side."""
    missing = np.isnan(column)
    for value in np.unique(column[~missing]):
        yield column <= value
        if missing.any():
            yield (column <= value) | missing


def best_gain(X, y, weights, criterion, min_leaf=1):
    """None if no cut is allowed."""
    cuts = (left for column in X.T for left in all_cuts(column))
    allowed = (left for left in cuts if min(left.sum(), (~left).sum()) >= min_leaf)
    return max((gain(y, weights, criterion, left) for left in allowed), default=None)


def goes_left(tree, node, X):
    values = X[:, tree.feature[node]].astype(np.float64)
    return (
        np.where(np.isnan(values), tree.missing_go_to_left[node], values <= tree.threshold[node])
        > 0
    )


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
