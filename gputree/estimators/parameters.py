"""Checking an estimator's parameters, each by itself."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

MIN_BINS, MAX_BINS = 4, 4095

type Checks = dict[str, tuple[str, Callable[[Any], bool]]]  # what is allowed, and its test


def is_int(value: Any, least: float, most: float = math.inf) -> bool:
    return (
        isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    )


def _is_float(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and math.isfinite(value)


def _is_share(value: Any) -> bool:
    return _is_float(value) and 0 < float(value) <= 1


def _is_among(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def _is_number(value: Any, most: float = math.inf) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= most and math.isfinite(value)


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | dict | set)


def _one_of(*words: str) -> tuple[str, Callable[[Any], bool]]:
    return " or ".join(map(repr, words)), lambda value: _is_among(value, *words)


_ALLOWED: Checks = {
    "splitter": _one_of("best", "random"),
    "max_depth": ("None or an int of at least 1", lambda v: v is None or is_int(v, 1)),
    "min_samples_split": (
        "an int of at least 2 or a float in (0, 1]",
        lambda v: is_int(v, 2) or _is_share(v),
    ),
    "min_samples_leaf": (
        "an int of at least 1 or a float in (0, 1)",
        lambda v: is_int(v, 1) or (_is_share(v) and v < 1),
    ),
    "min_weight_fraction_leaf": ("a number in [0, 0.5]", lambda v: _is_number(v, 0.5)),
    "max_features": (
        "None, 'sqrt', 'log2', an int of at least 1 or a float in (0, 1]",
        lambda v: v is None or _is_among(v, "sqrt", "log2") or is_int(v, 1) or _is_share(v),
    ),
    "random_state": (
        "None, an int in [0, 2**32 - 1] or a numpy.random.RandomState",
        lambda v: v is None or is_int(v, 0, 2**32 - 1) or isinstance(v, np.random.RandomState),
    ),
    "max_leaf_nodes": ("None or an int of at least 2", lambda v: v is None or is_int(v, 2)),
    "min_impurity_decrease": ("a number of at least 0", _is_number),
    "class_weight": (
        "None, 'balanced', a dict or a list of dicts",
        lambda v: v is None or _is_among(v, "balanced") or isinstance(v, dict | list),
    ),
    "ccp_alpha": (
        "a number of at least 0, 'cv' or '1se'",
        lambda v: _is_number(v) or _is_among(v, "cv", "1se"),
    ),
    "ccp_cost": _one_of("impurity", "error"),
    "ccp_cv": (
        "an int of at least 2, a splitter, or a list of (train, test) rows",
        lambda v: (
            is_int(v, 2)
            or (not isinstance(v, str) and (hasattr(v, "split") or isinstance(v, Iterable)))
        ),
    ),
    "monotonic_cst": ("None or an array-like", lambda v: v is None or _is_list(v)),
    "categorical_features": (
        "None, 'from_dtype' or an array-like",
        lambda v: v is None or _is_among(v, "from_dtype") or _is_list(v),
    ),
    "category_penalty": ("a number of at least 0", _is_number),
    "ties": _one_of("gap", "first"),
    "device": _one_of("auto", "cpu", "cuda"),
    "max_bins": (f"an int from {MIN_BINS} to {MAX_BINS}", lambda v: is_int(v, MIN_BINS, MAX_BINS)),
    "n_jobs": (
        "None or an int other than 0",
        lambda v: v is None or (is_int(v, -math.inf) and v != 0),
    ),
}


_FLAG = "True or False", lambda v: isinstance(v, bool | np.bool_)
_COUNT = "an int of at least 1", lambda v: is_int(v, 1)
_ENSEMBLES: Checks = {
    "verbose": ("a bool or an int of at least -1", lambda v: _FLAG[1](v) or is_int(v, -1)),
    "warm_start": _FLAG,
}

FORESTS: Checks = {
    **_ENSEMBLES,
    "n_estimators": _COUNT,
    "bootstrap": _FLAG,
    "oob_score": ("True, False or a callable", lambda v: _FLAG[1](v) or callable(v)),
    "max_samples": (
        "None, an int of at least 1 or a positive float",
        lambda v: v is None or is_int(v, 1) or (_is_float(v) and v > 0),
    ),
    "class_weight": (
        "None, 'balanced', 'balanced_subsample', a dict or a list of dicts",
        lambda v: _ALLOWED["class_weight"][1](v) or _is_among(v, "balanced_subsample"),
    ),
    "ccp_alpha": ("a number of at least 0", _is_number),
}

BOOSTING: Checks = {
    **_ENSEMBLES,
    "learning_rate": ("a positive number", lambda v: _is_number(v) and v > 0),
    "max_iter": _COUNT,
    "min_samples_leaf": _COUNT,
    "l2_regularization": ("a number of at least 0", _is_number),
    "max_features": ("a float in (0, 1]", _is_share),
    "subsample": ("a number in (0, 1]", lambda v: _is_number(v, 1) and v > 0),
    "max_bins": ("an int from 2 to 255", lambda v: is_int(v, 2, 255)),
    "quantile": (
        "None or a number in (0, 1)",
        lambda v: v is None or (_is_share(v) and v < 1),
    ),
    "monotonic_cst": (
        "None, an array-like or a dict",
        lambda v: v is None or _is_list(v) or isinstance(v, dict),
    ),
    "interaction_cst": (
        "None, 'pairwise', 'no_interactions' or a list of groups of features",
        lambda v: (
            v is None or _is_among(v, "pairwise", "no_interactions") or isinstance(v, list | tuple)
        ),
    ),
    "early_stopping": ("'auto', True or False", lambda v: _FLAG[1](v) or _is_among(v, "auto")),
    "scoring": (
        "'loss', the name of a scorer, a callable or None",
        lambda v: (
            v is None or callable(v) or _is_among(v, "loss") or _is_among(v, *get_scorer_names())
        ),
    ),
    "validation_fraction": (
        "None, an int of at least 1 or a float in (0, 1)",
        lambda v: v is None or _ALLOWED["min_samples_leaf"][1](v),
    ),
    "n_iter_no_change": _COUNT,
    "tol": ("a number of at least 0", _is_number),
    "class_weight": (
        "None, 'balanced' or a dict",
        lambda v: v is None or _is_among(v, "balanced") or isinstance(v, dict),
    ),
}

CLASSIC: Checks = {
    **dict.fromkeys(("rules", "subtree_raising", "subsets", "winnow", "global_pruning"), _FLAG),
    "confidence": (
        "None or a number in (0, 0.5]",
        lambda v: v is None or (_is_number(v, 0.5) and v > 0),
    ),
    "min_cases": ("a number of at least 1", lambda v: _is_number(v) and v >= 1),
    "trials": _COUNT,
    "class_weight": BOOSTING["class_weight"],
}


def check_parameters(model: Any, own: Checks) -> None:
    """`own` are the checks in which the model differs from a tree."""
    values, names = vars(model), _one_of(*model._criteria)
    for name, (allowed, is_allowed) in {
        "criterion": names,
        "loss": names,
        **_ALLOWED,
        **own,
    }.items():
        if name in values and not is_allowed(values[name]):
            raise ValueError(
                f"The {name!r} parameter of {type(model).__name__} must be {allowed}. "
                f"Got {values[name]!r} instead."
            )


def features_per_node(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return max(1, int(max_features * n_features))
