"""The grid's tables. Each departs in one way from 50,000 × 20 generated values and two classes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bench.data import Data
from gputree.generated import generated_table

FEATURES = 20
_LEVELS = 3, 5, 8, 12, 30


def _plain(n_rows, seed, n_features=FEATURES, n_classes=2):
    return Data(*generated_table(n_rows, n_features, n_classes, seed), n_classes > 0)


def _two_columns(n_rows, seed):
    X, noise = np.split(_plain(n_rows, seed).X[:, :3], [2], axis=1)
    return Data(X.copy(), (X[:, 0] * X[:, 1] + noise[:, 0] / 2 > 0) * 1, True)


def _rare(n_rows, seed):
    X, y, _ = _plain(n_rows, seed, n_classes=0)
    return Data(X, (y > np.quantile(y, 1 - 1e-4)) * 1, True)


def _missing(n_rows, seed):
    table = _plain(n_rows, seed)
    table.X[np.random.default_rng([seed, 1]).random(table.X.shape) < 0.9] = np.nan
    return table


def _heavy_tails(n_rows, seed):
    X, y, _ = _plain(n_rows, seed, n_classes=0)
    return Data(np.sinh(4 * X), np.sinh(y), False)


def _sorted(n_rows, seed):
    X, y, _ = _plain(n_rows, seed)
    order = np.lexsort([X[:, 0], y])
    return Data(X[order], y[order], True)


def _categorical(n_rows, seed):
    """Each column's bands, numbered in a shuffled order."""
    table = _plain(n_rows, seed)
    for feature, column in enumerate(table.X.T):
        n_levels = _LEVELS[feature % len(_LEVELS)]
        numbers = np.random.default_rng(feature).permutation(n_levels)
        column[:] = numbers[np.searchsorted(np.linspace(-2, 2, n_levels + 1)[1:-1], column)]
    return table


def _one_hot(n_rows, seed):
    X, y, _ = _categorical(n_rows, seed)
    starts = np.cumsum([0, *np.resize(_LEVELS, FEATURES)])
    hot = np.zeros((n_rows, starts[-1]), np.float32)
    np.put_along_axis(hot, X.astype(int) + starts[:-1], 1, axis=1)
    return Data(hot, y, True)


class Shape(NamedTuple):
    make: Callable[[int, int], Data]  # from a number of rows and a seed
    n_rows: int = 50_000
    effort: float = 1  # the share of the usual trees or rounds that an ensemble gets


SHAPES = {
    "100-rows": Shape(_plain, 100),
    "10k-rows": Shape(_plain, 10_000),
    "10M-rows": Shape(_plain, 10_000_000, 0.1),
    "regression": Shape(partial(_plain, n_classes=0)),
    "2-columns": Shape(_two_columns),
    "5000-columns": Shape(partial(_plain, n_features=5000), 10_000, 0.1),
    "200-classes": Shape(partial(_plain, n_classes=200), 20_000, 0.1),
    "rare-class": Shape(_rare, 200_000),
    "missing": Shape(_missing),
    "heavy-tails": Shape(_heavy_tails),
    "sorted": Shape(_sorted),
    "one-hot": Shape(_one_hot),
    "categorical": Shape(_categorical),
}


def as_pandas(X, has_categories=False):
    import pandas

    frame = pandas.DataFrame(X).add_prefix("x")
    return frame.astype(int).astype(str).astype("category") if has_categories else frame


def as_polars(X, has_categories=False):
    import polars

    return polars.from_pandas(as_pandas(X, has_categories))


FORMS = {
    "numpy": lambda X, _has_categories: X,
    "pandas": as_pandas,
    "polars": as_polars,
    "sparse": lambda X, _has_categories: sparse.csr_matrix(X),
}
