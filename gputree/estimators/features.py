"""The parameters that say something of each feature: `categorical_features` and `monotonic_cst`."""

from typing import Any

import numpy as np

from gputree.devices import to_host
from gputree.engine.records import FEATURE, Array
from gputree.engine.subsets import FREE_CATEGORIES
from gputree.estimators.targets import Targets
from gputree.spread import kept, summed
from gputree.sums import largest, total
from gputree.tables.codings import Schema
from gputree.tables.columns import Column
from gputree.tables.reading import each_column

_FEW_VALUES, _MOST_VALUES = 8, 32


def categorical_mask(setting: Any, names: list[Any] | None, n_features: int) -> np.ndarray | None:
    """Which features the user made categorical. None leaves it to each column's type."""
    if isinstance(setting, str):
        return None
    mask, chosen = np.zeros(n_features, bool), np.asarray([] if setting is None else setting)
    if chosen.dtype.kind == "b":
        if chosen.shape != mask.shape:
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), "
                f"which is {mask.shape}. Got {chosen.shape}."
            )
        return chosen
    if chosen.dtype.kind in "iu":
        if chosen.size and not 0 <= chosen.min() <= chosen.max() < n_features:
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1]. "
                f"Got {chosen.tolist()}, and X has {n_features} features."
            )
        mask[chosen] = True
        return mask
    for name in chosen.tolist():
        if not isinstance(name, str):
            raise ValueError(
                f"categorical_features must be an array-like of bool, int or str. Got {name!r}."
            )
        if names is None or name not in names:
            known = "X has no column names" if names is None else f"X has {names}"
            raise ValueError(f"categorical_features names {name!r}, but {known}.")
        mask[names.index(name)] = True
    return mask


def feature_names(model: Any) -> list[str]:
    numbered = map("feature_{}".format, range(model.n_features_in_))
    return list(getattr(model, "feature_names_in_", numbered))


def checked_names(parameter: str, given: Any, default: Any) -> list[str]:
    names = list(map(str, default if given is None or isinstance(given, bool) else given))
    if len(names) != len(default):
        raise ValueError(f"{parameter} must have {len(default)} names. Got {len(names)}.")
    return names


def refuse_continuous(source: Any, is_suspect: np.ndarray) -> None:
    """For ID3. Numbers or times look continuous by their fractions, or by their many values."""
    most = min(_MOST_VALUES, max(_FEW_VALUES, source.shape[0] // 2))

    def check(_feature: int, column: Column) -> None:
        distinct = np.zeros(0) if column.is_nominal else column.indexed()[0]
        has_fractions = distinct.dtype.kind == "f" and (distinct != np.floor(distinct)).any()
        if has_fractions or len(distinct) > most:
            sign = "has fractions" if has_fractions else f"has {len(distinct):,} values"
            raise ValueError(
                f"it {sign}, so it looks continuous, and ID3 takes only categories. Use "
                "C45Classifier, or list the column in categorical_features for a branch per value"
            )

    each_column(source, is_suspect, check, None)


def directions_of(setting: Any, schema: Schema, n_features: int, targets: Targets) -> np.ndarray:
    """`monotonic_cst` as an array."""
    if setting is None:
        return np.zeros(n_features, np.int64)
    if targets.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    directions = np.asarray(setting)
    if directions.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst has shape {' × '.join(map(str, directions.shape))} but the input data "
            f"X has {n_features} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1. "
            f"Got {np.unique(directions)}."
        )
    if targets.classes and len(targets.classes[0]) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification."
        )
    for feature, coding in enumerate(schema):
        if directions[feature] and coding.categories is not None and coding.dtype != bool:
            raise ValueError(
                f"Categorical features cannot have monotonic constraints: see feature {feature}."
            )
    return directions.astype(np.int64)


def subset_sizes(schema: Schema, n_features: int) -> np.ndarray:
    """Each feature's categories, or 0 if thresholds cut it. They make every subset of two."""
    counts = [0 if coding.categories is None else len(coding.categories) for coding in schema]
    return np.array(
        [count if count > 2 else 0 for count in counts] or np.zeros(n_features), np.int64
    )


def _shares_of(weights: Array, heaviest: float) -> np.ndarray:
    return to_host(weights[weights > 0]) / heaviest


def describe_features(
    model: Any, schema: Schema, shape: tuple[int, int], targets: Targets
) -> np.ndarray:
    """A FEATURE record for each."""
    n_entries, n_features = shape
    features, unevenness = np.zeros(n_features, FEATURE), 1.0
    if schema and targets.weights is not None:
        shares = kept(_shares_of, targets.weights, largest(targets.weights))
        n_entries = summed(len, shares)
        # Chance counts for more when a few rows hold most of the weight.
        unevenness = n_entries * total(kept(np.square, shares)) / total(shares) ** 2
    if model.monotonic_cst is not None:
        features["direction"] = directions_of(model.monotonic_cst, schema, n_features, targets)
    if schema:
        counts = features["n_categories"] = subset_sizes(schema, n_features)
        # A feature with fewer than two rows for each category pays too.
        features["price"][counts > min(FREE_CATEGORIES, n_entries / 2)] = (
            model.category_penalty * unevenness
        )
    return features
