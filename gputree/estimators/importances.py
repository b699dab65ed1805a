"""Each column's share of importance, in any model."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gputree import tables
from gputree.devices import to_host

_MOST_ROWS = 5000


def importances_of(model: Any, X: Any, y: Any) -> np.ndarray:
    """A boosted model keeps no gains, so there it is the score lost by shuffling each column."""
    if hasattr(type(model), "feature_importances_"):
        return model.feature_importances_
    if X is None or y is None:
        raise ValueError("To rank a boosted model's columns, pass X and y, best of held-out rows.")
    source, random = to_host(tables.accept(X)), np.random.default_rng(0)
    rows = random.permutation(source.shape[0])[:_MOST_ROWS]
    source, truth, names = (
        nw.maybe_reset_index(source[rows]) if tables.names_of(source) else source[rows],
        np.asarray(to_host(y))[rows],
        tables.names_of(source),
    )
    source = source.toarray() if hasattr(source, "toarray") else source
    whole = model.score(nw.to_native(source, pass_through=True), truth)
    losses, order = np.zeros(source.shape[1]), random.permutation(len(rows))
    for feature in np.flatnonzero(model._grove.is_used).tolist():
        if names is None:
            shuffled = source.copy()
            shuffled[:, feature] = source[order, feature]
        else:
            column = nw.maybe_reset_index(source.get_column(names[feature])[order])
            shuffled = source.with_columns(column).to_native()
        losses[feature] = max(0.0, whole - model.score(shuffled, truth))
    return losses / (losses.sum() or 1.0)
