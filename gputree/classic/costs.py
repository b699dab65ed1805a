"""A cost matrix. Training weighs each class by what its errors cost.

A lone tree's shares are then made true again, and it predicts the class with the least expected
cost. Votes are no true shares, so rules and boosted trees go by the weights alone.
"""

from typing import Any

import numpy as np

from gputree.pruning.raising import Rows
from gputree.sketch import sketch_of, tree_of
from gputree.tree import Tree


def check_costs(given: Any, classes: np.ndarray) -> np.ndarray:
    """A DataFrame is read by its labels."""
    if hasattr(given, "loc"):
        if not set(given.index) == set(given.columns) == set(classes.tolist()):
            raise ValueError(f"The rows and the columns of costs must be the classes, {classes}.")
        given = given.loc[classes, classes]
    try:
        costs = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"costs must be a matrix of numbers: {error}") from None
    if costs.shape != (len(classes),) * 2:
        raise ValueError(
            f"costs needs a row and a column for each of the {len(classes)} classes. "
            f"Got shape {costs.shape}."
        )
    if not (np.isfinite(costs) & (costs >= 0)).all() or costs.diagonal().any():
        raise ValueError("costs must be finite and not negative, with zeros on the diagonal.")
    if len(classes) > 1 and not costs.any(axis=1).all():
        free = classes[costs.any(axis=1).argmin()]
        raise ValueError(f"In costs, no error on the class {free} costs anything. Some must.")
    return costs / (costs.max() or 1.0)


def class_factors(costs: np.ndarray, rows: Rows) -> np.ndarray:
    """They leave the whole weight as it is."""
    factors = costs.sum(axis=1)
    return factors * (rows.weights.sum() / (rows.weights * factors[rows.labels]).sum())


def without_factors(tree: Tree, factors: np.ndarray) -> Tree:
    sketch = sketch_of(tree)
    return tree_of(sketch._replace(weights=sketch.weights / factors), tree.n_features)
