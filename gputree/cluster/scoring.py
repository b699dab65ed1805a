"""A model's score on a Dask collection. Each partition gives only a few sums."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, mean_squared_error

from gputree.cluster.loading import on_workers
from gputree.cluster.partitions import on_host
from gputree.cluster.prediction import for_tasks
from gputree.tables.vectors import check_weights


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    if y is None:
        raise ValueError("score needs y, but it is None.")
    with on_workers((X, y, sample_weight), 1) as (table, targets, weights):
        shared, weights = table.copies_of(for_tasks(model)), check_weights(weights, len(table))
        found = np.array([own for own in table.read(_summarize, shared, targets, weights) if own])
    shares = found[:, 0] / found[:, 0].sum()
    if is_classifier(model):
        return float(np.average(found[:, 1], weights=shares))
    if len(table) < 2:
        return np.nan
    _, errors, means, variances = found.T
    apart = means - means[0]  # so that a constant has no variance
    error, variance = shares @ errors, shares @ (variances + (apart - shares @ apart) ** 2)
    return float(1 - error / variance if variance else error == 0)


def _summarize(partition: Any, rows: slice, model: Any, targets: np.ndarray, weights: Any) -> tuple:
    """Its weight and accuracy, or its weight, mean squared error, mean and variance."""
    truth = targets[rows]
    own = np.ones(rows.stop - rows.start) if weights is None else weights[rows]
    if not own.any():
        return ()
    predicted = model.predict(on_host(partition))
    if is_classifier(model):
        return own.sum(), accuracy_score(truth, predicted, sample_weight=own)
    error, truth = mean_squared_error(truth, predicted, sample_weight=own), truth.astype(float)
    mean = truth[0] + np.average(truth - truth[0], weights=own)
    return own.sum(), error, mean, np.average((truth - mean) ** 2, weights=own)
