"""A CART tree, forest or boosted model as one form: binary trees whose leaves add up."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from gputree.engine.boost.records import LOG_LINKED
from gputree.estimators.boosting_base import BaseBoosting
from gputree.estimators.common import classes_of
from gputree.estimators.forest_base import BaseForest
from gputree.tree import Tree


class Sums(NamedTuple):
    """Channel c is `base[c]` plus its leaves, in the order of the trees, over `divisor`.

    Among classes the greatest channel wins, but a lone one is the log odds of the second class.
    """

    trees: list[Tree]
    channels: list[int] | None  # [tree]: the only one that it adds to, in a boosted model
    base: np.ndarray
    divisor: int
    is_log: bool
    classes: np.ndarray | None


def sums_of(model: Any, target: str) -> Sums:
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError(f"{target} gives one output, and the model has {model.n_outputs_}.")
    classes = classes_of(model)[0] if is_classifier(model) else None
    if isinstance(model, BaseBoosting):
        grove, numbers = model._grove, range(len(model._grove))
        channels = [number % len(grove.base) for number in numbers]
        is_log = classes is not None or model._fitted_loss in LOG_LINKED
        return Sums(list(map(grove.bare_tree, numbers)), channels, grove.base, 1, is_log, classes)
    is_forest = isinstance(model, BaseForest)
    trees = list(map(model._forest.tree, range(len(model)))) if is_forest else [model.tree_]
    return Sums(trees, None, np.zeros(trees[0].max_n_classes), len(trees), False, classes)
