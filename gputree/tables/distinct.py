"""The distinct values of an array, and each element's number among them."""

from typing import Any

import numpy as np

from gputree.devices import array_module, to_host
from gputree.engine.records import Array

LARGEST_EXACT_INTEGER = 2**53  # in a float64
_COUNTED_RANGE = 1 << 16


def number_values(values: Array, are_whole: bool) -> tuple[np.ndarray, Array]:
    """For an array of any device, with nothing missing. The distinct values are sorted."""
    xp = array_module(values)
    if are_whole and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < _COUNTED_RANGE and max(-low, high) < LARGEST_EXACT_INTEGER:
            return _number_by_counting(values, low, high)
    distinct = xp.unique(values)
    return to_host(distinct), xp.searchsorted(distinct, values)


def _number_by_counting(values: Array, low: int, high: int) -> tuple[np.ndarray, Array]:
    """Much faster than sorting, for values that lie close together."""
    xp = array_module(values)
    if high - low < 2:  # both ends occur, and nothing lies between them
        return np.arange(low, high + 1).astype(values.dtype), values != values.dtype.type(low)
    shifted = values.astype(np.int64) - low
    occurs = to_host(xp.bincount(shifted)) > 0
    distinct = (np.flatnonzero(occurs) + low).astype(values.dtype)
    return distinct, shifted if occurs.all() else xp.asarray(np.cumsum(occurs) - 1)[shifted]


def number_objects(objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct objects come in the order of their first appearance."""
    values = objects.tolist()
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    found = np.fromiter(map(numbers.__getitem__, values), np.intp, len(values))
    return np.fromiter(numbers, object, len(numbers)), found


def is_absent(objects: np.ndarray) -> np.ndarray:
    return np.array([_is_absent(value) for value in objects.tolist()], bool)


def _is_absent(value: Any) -> bool:
    # NaN and NaT differ from themselves, and comparing pandas' NA gives NA.
    return type(value) is not str and (value is None or str(value == value) != "True")
