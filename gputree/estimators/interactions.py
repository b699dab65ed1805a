"""Boosting's parameters that name features: `interaction_cst`, and `monotonic_cst` as a dict."""

from typing import Any

import numpy as np

from gputree.engine.boost.records import Interactions
from gputree.estimators.parameters import is_int

_MOST_FEATURES = {"no_interactions": 1, "pairwise": 2}
MAX_GROUP_CELLS = 2**28  # groups times features


def interactions_of(setting: Any, n_features: int, share: float) -> Interactions:
    if setting is None or isinstance(setting, str):
        return Interactions(
            np.zeros((0, n_features), np.uint8), _MOST_FEATURES.get(setting or "", 0), share
        )
    if len(setting) * n_features > MAX_GROUP_CELLS:
        raise ValueError(
            f"interaction_cst has {len(setting):,} groups and X has {n_features:,} features. The "
            f"limit on their product is {MAX_GROUP_CELLS:,}."
        )
    groups = np.zeros((len(setting) + 1, n_features), np.uint8)
    for members, group in zip(groups, setting, strict=False):
        if isinstance(group, str) or not np.iterable(group):
            raise ValueError(
                f"Interaction constraints must be a sequence of tuples or lists, got: {setting!r}."
            )
        for feature in group:
            if not is_int(feature, 0, n_features - 1):
                raise ValueError(
                    "Interaction constraints must consist of integer indices in "
                    f"[0, n_features - 1] = [0, {n_features - 1}], but a group is {group!r}."
                )
            members[int(feature)] = 1
    groups[-1] = ~groups.any(axis=0)  # the features that are not listed
    return Interactions(groups, 0, share)


def listed_directions(setting: Any, names: np.ndarray | None) -> Any:
    if not isinstance(setting, dict):
        return setting
    if names is None:
        raise ValueError("monotonic_cst is a dict of feature names, but X has no column names.")
    if unknown := [name for name in setting if name not in names]:
        raise ValueError(f"monotonic_cst contains unexpected feature names: {unknown}.")
    return [setting.get(name, 0) for name in names]
