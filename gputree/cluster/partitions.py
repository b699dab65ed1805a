"""Dask arrays and DataFrames as lists of partitions."""

import pickle
from typing import Any, NamedTuple

import numpy as np
from dask.base import collections_to_expr

from gputree.devices import to_host

_SHUFFLES = "shuffle-transfer-", "shuffle-partition-", "hash-join-transfer-"


def is_frame(collection: Any) -> bool:
    """A DataFrame or a Series."""
    return hasattr(collection, "divisions")


def header_of(X: Any) -> Any:
    """A row of missing values with the table's columns."""
    if X._meta.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(
            "X must be a Dask DataFrame or a 2D Dask array, with a known number of columns."
        )
    return (
        X._meta.reset_index(drop=True).reindex([0])
        if is_frame(X)
        else np.full((1, X.shape[1]), np.nan)
    )


def _unshared_steps(expressions: list[Any]) -> int:
    steps = [{step._name for step in own.walk()} for own in expressions]
    return len(set.union(*steps) - set.intersection(*steps))


def _simplified(frames: tuple) -> tuple:
    """So that unused columns are not read, unless that would repeat steps that the frames share.

    A repeated shuffle need not give the same order, and y would no longer match X.
    """
    from dask.dataframe.dask_expr import new_collection

    together = collections_to_expr(list(frames))
    simpler = together.simplify().operands
    is_safe = _unshared_steps(simpler) <= _unshared_steps(together.operands)
    return tuple(map(new_collection, simpler)) if is_safe else frames


def partitions_of(*collections: Any) -> list[list[Any]]:
    """Each one's delayed partitions, of whole rows."""
    if all(map(is_frame, collections)):
        collections = _simplified(collections)
    whole_rows = (
        own if is_frame(own) or own.ndim < 2 else own.rechunk({1: -1}) for own in collections
    )
    listed = (own.to_delayed(optimize_graph=False) for own in whole_rows)
    return [own if isinstance(own, list) else own.ravel().tolist() for own in listed]


def shuffles_before(partitions: list[Any]) -> set[str]:
    """The steps still to run that give their rows in whatever order they arrive."""
    names = {key[0] for key in partitions[0].dask if isinstance(key, tuple)}
    return {name for name in names if name.startswith(_SHUFFLES)}


class Packed(NamedTuple):
    """A frame's partition in memory of its own, which is freed when Dask spills or drops it.

    Arrow's allocator would keep it, and a column would keep the frame that it was taken from.
    """

    header: bytes
    buffers: list[bytes]


def pack(partition: Any) -> Packed:
    buffers: list[pickle.PickleBuffer] = []
    header = pickle.dumps(partition, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
    return Packed(header, [bytes(buffer.raw()) for buffer in buffers])


def on_host(partition: Any) -> Any:
    if isinstance(partition, Packed):
        return pickle.loads(partition.header, buffers=partition.buffers)
    return to_host(partition)
