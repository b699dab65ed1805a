"""Predictions for a Dask collection, partition by partition, when they are computed."""

import copy
import uuid
from typing import Any

import dask
import narwhals.stable.v2 as nw
import numpy as np

from gputree.cluster.partitions import header_of, is_frame
from gputree.devices import to_host


def for_tasks(model: Any) -> Any:
    """A copy that a later fit does not change. Dask runs a task on each of a worker's threads."""
    model = copy.copy(model)
    model.n_jobs = model.n_jobs or 1
    return model


def lazily(model: Any, method: str, X: Any, arguments: tuple, options: dict[str, Any]) -> Any:
    # One blank row shows at once whether the columns are right, and what the result is like.
    example = getattr(model, method)(header_of(X), *arguments, **options)
    call = for_tasks(model), method, arguments, options
    shared = dask.delayed(call, name=f"gputree-model-{uuid.uuid4().hex}", traverse=False)

    def as_collection(output: int | None, blank: np.ndarray) -> Any:
        if is_frame(X):  # with its index, and its own steps, so that the two match after a shuffle
            meta = _with_index(blank, X._meta)
            return X.map_partitions(
                _predict_frame,
                shared,
                output,
                blank.dtype,
                blank.shape,
                meta=meta,
                enforce_metadata=False,
            )
        rows, arguments = X.rechunk({1: -1}), (shared, output, blank.dtype, blank.shape)
        if blank.ndim == 1:
            return rows.map_blocks(_predict, *arguments, drop_axis=1, meta=blank)
        return rows.map_blocks(
            _predict, *arguments, chunks=(rows.chunks[0], blank.shape[1:]), meta=blank
        )

    if isinstance(example, list):
        return [as_collection(output, own[:0]) for output, own in enumerate(example)]
    return as_collection(None, example[:0])


def _predict(
    partition: Any, call: tuple, output: int | None, dtype: np.dtype, blank_shape: tuple[int, ...]
) -> np.ndarray:
    model, method, arguments, options = call
    if not partition.shape[0]:
        return np.empty(blank_shape, dtype)
    result = getattr(model, method)(partition, *arguments, **options)
    return to_host(result if output is None else result[output])


def _predict_frame(partition: Any, *arguments: Any) -> Any:
    return _with_index(_predict(partition, *arguments), partition)


def _with_index(result: np.ndarray, frame: Any) -> Any:
    library = nw.get_native_namespace(frame)
    return (library.Series if result.ndim == 1 else library.DataFrame)(result, frame.index)
