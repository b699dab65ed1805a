"""Checking an estimator's parameters, and turning them into the engine's rules."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gputree.engine.fixed_point import target_unit, weight_scale
from gputree.engine.records import MAX_ROWS, Entries, Rules
from gputree.grow import Growth

MIN_BINS, MAX_BINS = 4, 4095


def _is_int(value: Any, least: float, most: float = math.inf) -> bool:
    return (
        isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    )


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1


def _is_among(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


_ALLOWED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "max_depth": ("None or an int of at least 1", lambda v: v is None or _is_int(v, 1)),
    "min_samples_split": (
        "an int of at least 2 or a float in (0, 1]",
        lambda v: _is_int(v, 2) or _is_share(v),
    ),
    "min_samples_leaf": (
        "an int of at least 1 or a float in (0, 1)",
        lambda v: _is_int(v, 1) or (_is_share(v) and v < 1),
    ),
    "max_features": (
        "None, 'sqrt', 'log2', an int of at least 1 or a float in (0, 1]",
        lambda v: v is None or _is_among(v, "sqrt", "log2") or _is_int(v, 1) or _is_share(v),
    ),
    "random_state": (
        "None, an int in [0, 2**32 - 1] or a numpy.random.RandomState",
        lambda v: v is None or _is_int(v, 0, 2**32 - 1) or isinstance(v, np.random.RandomState),
    ),
    "max_leaf_nodes": ("None or an int of at least 2", lambda v: v is None or _is_int(v, 2)),
    "min_impurity_decrease": (
        "a number of at least 0",
        lambda v: isinstance(v, Real) and 0 <= float(v) < math.inf,
    ),
    "device": ("'auto', 'cpu' or 'cuda'", lambda v: _is_among(v, "auto", "cpu", "cuda")),
    "max_bins": (f"an int from {MIN_BINS} to {MAX_BINS}", lambda v: _is_int(v, MIN_BINS, MAX_BINS)),
    "n_jobs": (
        "None or an int other than 0",
        lambda v: v is None or (_is_int(v, -math.inf) and v != 0),
    ),
}


def check_parameters(model: Any) -> None:
    criteria = (" or ".join(map(repr, model._criteria)), lambda v: _is_among(v, *model._criteria))
    for name, (allowed, is_allowed) in {"criterion": criteria, **_ALLOWED}.items():
        if not is_allowed(value := getattr(model, name)):
            raise ValueError(
                f"The {name!r} parameter of {type(model).__name__} must be {allowed}. "
                f"Got {value!r} instead."
            )


def features_per_node(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return max(1, int(max_features * n_features))


def _row_count(setting: Any, n_rows: int) -> int:
    return min(
        MAX_ROWS, int(setting) if isinstance(setting, Integral) else math.ceil(setting * n_rows)
    )


def settings_for(
    model: Any, shape: tuple[int, int], entries: Entries, n_classes: int, weighted: bool
) -> tuple[Rules, Growth]:
    (n_rows, n_features), n_entries = shape, len(entries.rows)
    low, high = 0.0, n_classes - 1.0
    if not n_classes:
        low, high = float(entries.targets.min()), float(entries.targets.max())
    min_leaf = _row_count(model.min_samples_leaf, n_rows)
    max_leaves = model.max_leaf_nodes and min(int(model.max_leaf_nodes), MAX_ROWS)
    rules = Rules(
        criterion=model._criteria[model.criterion],
        n_classes=n_classes,
        weighted=int(weighted),
        n_features=n_features,
        max_features=min(n_features, features_per_node(model.max_features, n_features)),
        max_depth=int(min(model.max_depth or MAX_ROWS, (max_leaves or MAX_ROWS) - 1)),
        min_split=max(_row_count(model.min_samples_split, n_rows), 2 * min_leaf),
        min_leaf=min_leaf,
        min_gain=0.0,
        target_unit=1.0 if n_classes else target_unit(low, high),
        weight_scale=weight_scale(n_entries),
    )
    seed = 0
    if rules.max_features < n_features:  # nothing else is random
        seed = int(check_random_state(model.random_state).randint(2**63, dtype=np.int64))
    extent = low, high, float(entries.weights.max())
    least_decrease = float(model.min_impurity_decrease)
    return rules, Growth(n_entries, extent, seed, int(model.max_bins), max_leaves, least_decrease)
