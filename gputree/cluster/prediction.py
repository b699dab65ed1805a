"""Predictions for a Dask collection, partition by partition, when they are computed."""

import copy
import uuid
from typing import Any

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from gputree.cluster.partitions import header_of, is_frame, partitions_of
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
    (parts,) = partitions_of(X)
    sizes = (np.nan,) * len(parts) if is_frame(X) else X.chunks[0]

    def as_array(output: int | None, blank: np.ndarray) -> Any:
        name, corner = f"gputree-{method}-{uuid.uuid4().hex}", (0,) * (blank.ndim - 1)
        tasks = [
            Task(
                (name, number, *corner),
                _predict,
                TaskRef(shared.key),
                TaskRef(part.key),
                output,
                blank,
            )
            for number, part in enumerate(parts)
        ]
        graph = HighLevelGraph.from_collections(
            name, {own.key: own for own in tasks}, [shared, *parts]
        )
        return dask.array.Array(graph, name, (sizes, *zip(blank.shape[1:])), meta=blank)

    if isinstance(example, list):
        return [as_array(output, own[:0]) for output, own in enumerate(example)]
    return as_array(None, example[:0])


def _predict(call: tuple, partition: Any, output: int | None, blank: np.ndarray) -> np.ndarray:
    model, method, arguments, options = call
    if not partition.shape[0]:
        return blank
    result = getattr(model, method)(partition, *arguments, **options)
    return to_host(result if output is None else result[output])
