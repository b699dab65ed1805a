"""Having Dask compute the partitions of some collections, and learning what they hold."""

import uuid
from collections.abc import Callable
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple

import dask
import distributed
import numpy as np
from scipy import sparse

from gputree.cluster.crew import Crew
from gputree.cluster.partitions import Packed, is_frame, on_host, pack

_DESCRIPTIONS_AT_ONCE = 10_000


class Description(NamedTuple):
    shape: tuple[int, ...]
    names: list[Any] | None
    dtypes: list[Any]  # of each column, or of the whole array
    is_sparse: bool


class Computed(NamedTuple):
    futures: list[Any]
    descriptions: list[Description]

    @property
    def sizes(self) -> np.ndarray:
        return np.array([own.shape[0] for own in self.descriptions])


def _numpy_type(dtype: Any) -> np.dtype | None:
    return dtype if isinstance(dtype, np.dtype) else getattr(dtype, "numpy_dtype", None)


def describe(partition: Any) -> Description:
    part = on_host(partition) if isinstance(partition, Packed) else partition
    names = list(map(str, part.columns)) if hasattr(part, "columns") else None
    dtypes = [part.dtype] if names is None else list(map(_numpy_type, part.dtypes))
    return Description(part.shape, names, dtypes, sparse.issparse(part))


def _mapped(function: Callable[[Any], Any], parts: list[Any]) -> list[Any]:
    """Naming the tasks spares hashing them."""
    task, name = dask.delayed(function), f"gputree-{function.__name__}-{uuid.uuid4().hex}"
    return [task(part, dask_key_name=(name, number)) for number, part in enumerate(parts)]


def compute(crew: Crew, collections: list[Any], listed: list[list[Any]]) -> list[Computed]:
    """As one graph, so that the steps that they share run once."""
    listed = [
        _mapped(pack, own) if is_frame(whole) and not distributed.futures_of(whole) else own
        for whole, own in zip(collections, listed, strict=True)
    ]
    parts = [part for own in listed for part in own]
    wanted = parts + _mapped(describe, parts)
    futures = crew.hold(crew.client.compute(wanted, optimize_graph=False))
    described = list(crew.watch.results(futures[len(parts) :], _DESCRIPTIONS_AT_ONCE))
    crew.watch.wait(futures[: len(parts)])
    spans = starmap(slice, pairwise(accumulate(map(len, listed), initial=0)))
    return [Computed(futures[span], described[span]) for span in spans]
