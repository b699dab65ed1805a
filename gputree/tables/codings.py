"""How a column's values become the numbers that the engine splits, in training and ever after."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, count_below
from gputree.engine.records import Array
from gputree.engine.table import COLUMN_DTYPES
from gputree.jit import compiled
from gputree.tables.columns import Column
from gputree.tables.distinct import LARGEST_EXACT_INTEGER

MAX_CATEGORIES = 2**24  # their numbers are float32
_HASHED_RATIO = 16  # with more categories than this for each value sought, searching is quicker
_SORTS = {"O": "text", "M": "dates", "m": "durations"}


class Coding(NamedTuple):
    dtype: np.dtype
    is_zoned: bool = False
    # With these, a value becomes its index. One that is not among them is missing.
    categories: np.ndarray | None = None
    # Ascending integers or ticks, for a column that float64 would round. A value becomes the number
    # of levels below it.
    levels: np.ndarray | None = None

    @property
    def changes_numbers(self) -> bool:
        if self.categories is None:
            return self.levels is not None or self.dtype.kind in "mM"
        return self.dtype != bool or len(self.categories) == 1  # False and True are 0 and 1 already

    def narrowed_to(self, thresholds: np.ndarray) -> tuple["Coding", np.ndarray]:
        """A coding whose only levels are these thresholds, and the thresholds in its terms."""
        assert self.levels is not None
        lower, upper = (self.levels[thresholds.astype(np.intp) + step] for step in (0, 1))
        halfway = (lower >> 1) + (upper >> 1) + (lower & upper & 1)
        levels, numbers = np.unique(halfway, return_inverse=True)
        return self._replace(levels=levels), numbers + 0.5

    def in_own_type(self, threshold: float) -> Any:
        """The largest value that goes left."""
        if self.dtype.kind == "f" or not math.isfinite(threshold):
            return threshold
        whole = math.floor(threshold) if self.levels is None else int(self.levels[int(threshold)])
        return np.int64(whole).astype(self.dtype) if self.dtype.kind in "mM" else whole


type Schema = tuple[Coding, ...]  # () for a table of plain numbers
FLOATS = Coding(np.dtype(np.float64))


def would_round(integers: np.ndarray) -> bool:
    """Whether float64 cannot hold some of these."""
    if integers.itemsize < 8 or integers.dtype.kind not in "iu" or not integers.size:
        return False
    if max(-int(integers.min()), int(integers.max())) <= LARGEST_EXACT_INTEGER:
        return False
    with np.errstate(invalid="ignore"):
        return bool((integers.astype(float).astype(integers.dtype) != integers).any())


def learn_categories(column: Column, has_weight: np.ndarray | None) -> tuple[Coding, np.ndarray]:
    """A categorical column's coding, and the column in it."""
    if column.values.dtype == bool and has_weight is None and column.places is None:
        known = column.values if column.is_missing is None else column.values[~column.is_missing]
        if known.any() and not known.all():
            coding = Coding(column.values.dtype, categories=np.array([False, True]))
            return coding, encode_column(coding, column)
    distinct, index = column.indexed()
    counts = np.bincount(
        (index if has_weight is None else index[has_weight]) + 1, minlength=len(distinct) + 1
    )
    seen = np.flatnonzero(counts[1:])
    if len(seen) > MAX_CATEGORIES:
        raise ValueError(f"it has {len(seen):,} categories, and the limit is {MAX_CATEGORIES:,}")
    categories = sorted_distinct(distinct[seen])
    coding = Coding(distinct.dtype, column.is_zoned, categories)
    return coding, _number_categories(categories, Column(distinct, index))


def sorted_distinct(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:  # NumPy sorts objects slowly, and its own strings end at a NUL
        return np.fromiter(sorted(set(values.tolist())), object)
    return np.unique(values)


def learn_column(
    column: Column, is_nominal: bool | None, has_weight: np.ndarray | None
) -> tuple[Coding, np.ndarray]:
    """Without `is_nominal`, the column's type decides."""
    is_nominal = column.is_nominal if is_nominal is None else is_nominal
    return (learn_categories if is_nominal else learn_order)(column, has_weight)


def learn_order(column: Column, has_weight: np.ndarray | None) -> tuple[Coding, np.ndarray]:
    """An ordered column's coding, and the column in it."""
    column = column.by_row()
    coding, ticks = Coding(column.values.dtype, column.is_zoned), _ticks(column.values)
    if would_round(ticks):
        counts = ~column.missing()
        ticks = ticks[counts if has_weight is None else counts & has_weight]
        if would_round(ticks):
            ticks.sort()
            coding = coding._replace(levels=ticks[np.append(True, ticks[1:] != ticks[:-1])])
    return coding, encode_column(coding, column)


def relearn_levels(coding: Coding, column: Column, has_weight: np.ndarray | None) -> Coding:
    """A coding that has levels, with another column's in their place."""
    assert coding.levels is not None
    column = column.by_row()
    values, counts = column.values, ~column.missing()
    values = values[counts if has_weight is None else counts & has_weight]
    if not len(values) or sort_of(values.dtype, False) != sort_of(coding.dtype, False):
        return coding
    if values.dtype.kind == "f":
        raise ValueError("it holds floats, but held integers that floats would round in training")
    ticks = _ticks_in(coding.dtype, values) if values.dtype.kind in "mM" else values
    return coding._replace(
        levels=np.unique(_comparable(coding.levels.dtype, ticks).astype(coding.levels.dtype))
    )


def encode_column(coding: Coding, column: Column) -> np.ndarray:
    """The column as one of the engine's COLUMN_DTYPES, not copied if it is one."""
    if coding.categories is None and coding.dtype.kind not in "mM":
        column = column.by_row()
    ours, theirs = (
        sort_of(coding.dtype, coding.is_zoned),
        sort_of(column.values.dtype, column.is_zoned),
    )
    if ours != theirs:
        if not column.missing().all():
            raise ValueError(f"it holds {theirs}, but held {ours} in training")
        return np.full(len(column.missing()), np.nan, np.float32)
    if coding.categories is not None and coding.changes_numbers:
        return _number_categories(coding.categories, column)
    column = column.by_row()
    values, is_missing = column.values, column.is_missing
    if values.dtype.kind in "mM":
        values, is_missing = _ticks_in(coding.dtype, values), column.missing()
    if coding.levels is not None:
        values = _count_below(coding.levels, values)
    if is_missing is None or not is_missing.any():
        return _readable(values)
    return np.where(is_missing, np.float32(np.nan), values)  # the narrowest float that holds them


def sort_of(dtype: np.dtype, is_zoned: bool) -> str:
    return _SORTS.get(dtype.kind, "numbers") + " with a time zone" * is_zoned


def _number_categories(categories: np.ndarray, column: Column) -> np.ndarray:
    are_floats = categories.dtype.kind == column.values.dtype.kind == "f"
    if are_floats and column.places is None and len(categories):
        numbers = np.empty(len(column.values), np.float32)
        _find_floats(categories.astype(float), column.values.astype(float), numbers)
        return numbers
    distinct, index = column.indexed()
    numbers = np.full(len(distinct) + 1, np.nan, np.float32)
    if categories.dtype == object and len(distinct) * _HASHED_RATIO > len(categories):
        known = dict(zip(categories.tolist(), itertools.count()))
        numbers[:-1] = [known.get(value, np.nan) for value in distinct.tolist()]
    elif len(categories):
        sought = _comparable(categories.dtype, distinct)
        places = np.minimum(np.searchsorted(categories, sought), len(categories) - 1)
        numbers[:-1] = np.where(categories[places] == distinct, places, np.nan)
    return numbers.take(index)


@compiled
def _find_floats(categories: Array, values: Array, numbers: Array) -> None:
    for row in range(len(values)):
        place = min(count_below(categories, values[row]), len(categories) - 1)
        numbers[row] = place if categories[at(place)] == values[row] else math.nan


def _ticks(values: np.ndarray) -> np.ndarray:
    return values.view(np.int64) if values.dtype.kind in "mM" else values


def _ticks_in(dtype: np.dtype, times: np.ndarray) -> np.ndarray:
    """Times in another unit, rounded down. Those that it cannot reach become its first or last."""
    if np.can_cast(times.dtype, dtype) and times.dtype != dtype:
        lowest, highest = (
            np.array([1 - 2**62, 2**62], np.int64).view(dtype).astype(times.dtype).view(np.int64)
        )
        times = np.clip(_ticks(times), 2 * lowest + 2, 2 * highest - 1).view(times.dtype)
    return _ticks(times.astype(dtype, copy=False))


def _count_below(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), np.nan, np.searchsorted(levels, values))
    return np.searchsorted(levels, _comparable(levels.dtype, values))


def _comparable(dtype: np.dtype, values: np.ndarray) -> np.ndarray:
    """NumPy would search signed integers for unsigned ones as floats."""
    if {dtype.kind, values.dtype.kind} != {"i", "u"}:
        return values
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _readable(values: np.ndarray) -> np.ndarray:
    if values.dtype == bool:
        return values.view(np.uint8)
    if values.dtype in COLUMN_DTYPES:
        return values
    return values.astype(np.result_type(np.float32, values.dtype) if values.itemsize < 8 else float)
