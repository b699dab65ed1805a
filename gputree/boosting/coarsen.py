"""A schema that holds no more of the training table than fixed bins can use."""

from typing import Any

import numpy as np

from gputree.engine.records import Array
from gputree.engine.table import Frame
from gputree.spread import is_spread, kept, summed
from gputree.tables.codings import Schema

_LEVELS_PER_BIN = 16


def coarsened(table: Any, schema: Schema, weights: Array | None, n_bins: int) -> tuple[Any, Schema]:
    """A column keeps its `n_bins` most frequent categories. The rest become missing.

    Only rows of positive weight count. A warm start has no `weights`, since it must keep them all.
    """
    if not schema or not (isinstance(table, Frame) or is_spread(table)):
        return table, schema
    codings = list(schema)
    for feature, coding in enumerate(schema):
        if (
            weights is not None
            and coding.categories is not None
            and len(coding.categories) > n_bins
        ):
            counts = summed(_count, table, feature, len(coding.categories), weights)
            frequent = np.sort(np.argsort(-counts[:-1], kind="stable")[:n_bins])
            numbers = np.full(len(counts), np.nan, np.float32)
            numbers[frequent] = np.arange(n_bins)
            codings[feature] = coding._replace(categories=coding.categories[frequent])
            table = kept(_renumbered, table, feature, numbers)
        elif coding.levels is not None:
            step = len(coding.levels) // (_LEVELS_PER_BIN * n_bins) + 1
            codings[feature] = coding._replace(levels=coding.levels[::step].copy())
            table = kept(_thinned, table, feature, step)
    return table, tuple(codings)


def _places(table: Frame, feature: int, n_categories: int) -> np.ndarray:
    return np.nan_to_num(table.columns[feature], nan=n_categories).astype(np.intp)


def _count(table: Frame, feature: int, n_categories: int, weights: np.ndarray) -> np.ndarray:
    places = _places(table, feature, n_categories)
    return np.bincount(places[weights[: len(places)] > 0], minlength=n_categories + 1)


def _renumbered(table: Frame, feature: int, numbers: np.ndarray) -> Frame:
    return table.with_column(feature, numbers[_places(table, feature, len(numbers) - 1)])


def _thinned(table: Frame, feature: int, step: int) -> Frame:
    return table.with_column(feature, np.ceil(table.columns[feature] / step))
