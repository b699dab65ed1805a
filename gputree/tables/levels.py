"""Thresholds on columns whose values are ranks among a coding's `levels`."""

from collections.abc import Iterator

import numpy as np

from gputree.tables.codings import Schema


def has_levels(schema: Schema) -> bool:
    return any(coding.levels is not None for coding in schema)


def _ranked_splits(routes: np.ndarray, schema: Schema) -> Iterator[tuple[int, np.ndarray]]:
    for feature, coding in enumerate(schema):
        if coding.levels is not None:
            yield feature, (routes["feature"] == feature) & np.isfinite(routes["threshold"])


def narrow(routes: np.ndarray, schema: Schema) -> Schema:
    """A schema whose only levels are the routes' thresholds. It puts the routes in its terms."""
    codings = list(schema)
    for feature, own in _ranked_splits(routes, schema):
        codings[feature], routes["threshold"][own] = schema[feature].narrowed_to(
            routes["threshold"][own]
        )
    return tuple(codings)


def united(ours: Schema, theirs: Schema) -> Schema:
    """Of two schemas that differ only in their levels."""
    return tuple(
        one
        if one.levels is None or other.levels is None
        else one._replace(levels=np.union1d(one.levels, other.levels))
        for one, other in zip(ours, theirs, strict=True)
    )


def restate(routes: np.ndarray, schema: Schema, wider: Schema) -> None:
    """Put the routes in the terms of a schema with more levels."""
    for feature, own in _ranked_splits(routes, schema):
        places = np.searchsorted(
            np.asarray(wider[feature].levels), np.asarray(schema[feature].levels)
        )
        last_left = np.floor(routes["threshold"][own]).astype(np.intp)
        routes["threshold"][own] = np.append(places, -1)[last_left] + 0.5  # -1 stays below all
