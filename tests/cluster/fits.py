"""Partitioning a table, and comparing its fit with the single machine's."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
from sklearn.base import clone

from bench.lockstep import assert_same_model


def partitioned(arrays, seed, count=7):
    """Each in partitions of its own random sizes, one of which is empty."""
    random = np.random.default_rng(seed)

    def cut(array):
        borders = np.sort(random.integers(len(array), size=count - 2)).repeat(
            [2] + [1] * (count - 3)
        )
        sizes = tuple(np.diff([0, *borders, len(array)]).tolist())
        return da.from_array(array, (sizes, *array.shape[1:]))

    return [None if array is None else cut(array) for array in arrays]


def as_frame(parts):
    return dd.from_map(
        lambda number: parts[number], range(len(parts)), meta=parts[0][:0], enforce_metadata=False
    )


def check(model, data, spread=None, **validation):
    expected = clone(model).set_params(device="cpu").fit(*data, **validation)
    validation = dict(zip(validation, partitioned(validation.values(), 1, 3), strict=True))
    actual = clone(model).fit(*(spread or partitioned(data, 0)), **validation)
    assert_same_model(expected, actual)
    return actual
