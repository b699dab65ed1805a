"""A schema that holds no more of the training table than fixed bins can use."""

from typing import Any

import numpy as np

from gputree.table import Frame
from gputree.tables.codings import Schema

_LEVELS_PER_BIN = 16


def coarsened(
    table: Any, schema: Schema, rows: np.ndarray | None, n_bins: int
) -> tuple[Any, Schema]:
    """A column keeps the `n_bins` categories most frequent in `rows`. The rest become missing.

    A warm start has no `rows`, since it must keep them all.
    """
    if not schema or not isinstance(table, Frame):
        return table, schema
    columns, codings = list(table.columns), list(schema)
    for feature, (coding, column) in enumerate(zip(schema, table.columns, strict=True)):
        if rows is not None and coding.categories is not None and len(coding.categories) > n_bins:
            places = np.nan_to_num(column, nan=len(coding.categories)).astype(np.intp)
            counts = np.bincount(places[rows], minlength=len(coding.categories) + 1)
            kept = np.sort(np.argsort(-counts[:-1], kind="stable")[:n_bins])
            numbers = np.full(len(counts), np.nan, np.float32)
            numbers[kept] = np.arange(n_bins)
            codings[feature] = coding._replace(categories=coding.categories[kept])
            columns[feature] = numbers[places]
        elif coding.levels is not None:
            step = len(coding.levels) // (_LEVELS_PER_BIN * n_bins) + 1
            codings[feature] = coding._replace(levels=coding.levels[::step].copy())
            columns[feature] = np.ceil(column / step)
    return Frame(columns), tuple(codings)
