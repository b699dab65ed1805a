"""A partitioned table's schema, merged from those that its partitions would have alone."""

from typing import Any

import numpy as np

from gputree import tables
from gputree.cluster.partitions import on_host
from gputree.tables import codings
from gputree.tables.codings import Coding, Schema
from gputree.tables.columns import Column
from gputree.tables.reading import as_plain_numbers, blaming, each_column


class _Union:
    """Distinct values, in memory that stays bounded however many partitions repeat them."""

    def __init__(self, what: str) -> None:
        self._what, self._parts, self._size = what, list[np.ndarray](), 0

    def add(self, values: np.ndarray) -> None:
        self._parts.append(values)
        self._size += len(values)
        if self._size > 2 * len(self._parts[0]):
            self.values()

    def values(self) -> np.ndarray:
        found = codings.sorted_distinct(np.concatenate(self._parts))
        if len(found) > codings.MAX_CATEGORIES:
            raise ValueError(f"it has over {codings.MAX_CATEGORIES:,} {self._what}")
        self._parts, self._size = [found], len(found)
        return found


class _Merger:
    """One column's codings. A partition in which it is all missing does not show its kind."""

    def __init__(self) -> None:
        self._known: list[Coding] = []
        self._blank: list[Coding] = []
        self._categories = _Union("categories, which is the limit")

    def add(self, coding: Coding, has_values: bool) -> None:
        if not has_values:
            self._blank.append(coding)
            return
        if self._known and _kind_of(coding) != _kind_of(self._known[0]):
            kinds = _kind_of(self._known[0]), _kind_of(coding)
            raise ValueError("it holds {} in one partition and {} in another".format(*kinds))
        if coding.categories is not None:
            self._categories.add(coding.categories)
            coding = coding._replace(categories=coding.categories[:0].copy())
        self._known.append(coding)

    def coding(self) -> Coding:
        """If it needs levels, they are still empty."""
        if not self._known:
            return self._blank[0]
        first = self._known[0]
        # Missing values make floats of integers, but they change no unit of time.
        blank = [
            own for own in self._blank if own.dtype.kind == "f" and _kind_of(own) == _kind_of(first)
        ]
        alike = self._known + blank
        dtype = np.result_type(*{own.dtype for own in alike})
        if first.categories is not None:
            return Coding(dtype, first.is_zoned, self._categories.values().astype(dtype))
        levels = next((own.levels for own in alike if own.levels is not None), None)
        return Coding(dtype, first.is_zoned, levels=None if dtype.kind == "f" else levels)


def _kind_of(coding: Coding) -> str:
    if coding.dtype == bool:
        return "booleans"
    kind = codings.sort_of(coding.dtype, coding.is_zoned)
    return kind if coding.categories is None or kind == "text" else f"categories of {kind}"


def learn(source: Any, is_categorical: np.ndarray | None, has_weight: Any) -> Schema:
    mergers, is_plain = [_Merger() for _ in range(source.shape[1])], True
    for own_is_plain, found in source.read(_learn, is_categorical, has_weight):
        is_plain &= own_is_plain
        for feature, (merger, own) in enumerate(zip(mergers, found, strict=True)):
            with blaming(source.names, feature):
                merger.add(*own)
    merged = []
    for feature, merger in enumerate(mergers):
        with blaming(source.names, feature):
            merged.append(merger.coding())
    return () if is_plain else tables.relearn(source, tuple(merged), has_weight, None)


def _learn(
    partition: Any, rows: slice, is_categorical: np.ndarray | None, has_weight: Any
) -> tuple:
    source, own = tables.accept(on_host(partition)), _slice_of(has_weight, rows)

    def learn_column(feature: int, column: Column) -> tuple[Coding, bool]:
        is_nominal = None if is_categorical is None else is_categorical[feature]
        coding = codings.learn_column(column, is_nominal, own)[0]
        return _without_levels(coding), not column.missing().all()

    found = each_column(source, np.ones(source.shape[1]), learn_column, 1)
    return as_plain_numbers(source, is_categorical) is not None, found


def _slice_of(has_weight: np.ndarray | None, rows: slice) -> np.ndarray | None:
    return None if has_weight is None else has_weight[rows]


def _without_levels(coding: Coding) -> Coding:
    return coding if coding.levels is None else coding._replace(levels=coding.levels[:0].copy())


def with_levels(source: Any, schema: Schema, is_ranked: np.ndarray, has_weight: Any) -> Schema:
    """The schema with the whole table's levels, in the columns that have any."""
    bare = {
        feature: _without_levels(schema[feature]) for feature in np.flatnonzero(is_ranked).tolist()
    }
    limit = "distinct values that floats would round, which is a cluster's limit. Round it first"
    unions, merged = {feature: _Union(limit) for feature in bare}, list(schema)
    for found in source.read(_levels, bare, is_ranked, has_weight):
        for (feature, union), levels in zip(unions.items(), found, strict=True):
            with blaming(source.names, feature):
                union.add(levels)
    for feature, union in unions.items():
        with blaming(source.names, feature):
            if len(levels := union.values()):
                merged[feature] = schema[feature]._replace(levels=levels)
    return tuple(merged)


def _levels(
    partition: Any, rows: slice, bare: dict[int, Coding], is_ranked: np.ndarray, has_weight: Any
) -> list:
    def levels_of(feature: int, column: Column) -> Any:
        return codings.relearn_levels(bare[feature], column, _slice_of(has_weight, rows)).levels

    return each_column(tables.accept(on_host(partition)), is_ranked, levels_of, 1)
