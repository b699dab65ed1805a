"""A user's table as partitions on a crew's workers, until it is encoded for training."""

from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from gputree import tables
from gputree.cluster import schemas
from gputree.cluster.crew import Crew, Parts
from gputree.cluster.partitions import on_host
from gputree.cluster.store import StackStore, store_for
from gputree.engine.records import NONE
from gputree.spread import Apiece, Blocks, kept
from gputree.tables.codings import Schema

_RESULTS_AT_ONCE = 16


class Partition(NamedTuple):
    future: Any
    worker: int
    rows: slice  # among that worker's


class Partitioned(Parts):
    """It has no part of its own: Dask holds the partitions, and may spill them."""

    def __init__(
        self,
        crew: Crew,
        layout: dict[int, Blocks],
        partitions: list[Partition],
        header: Any,
        dtypes: list[list[Any]],
    ) -> None:
        """`dtypes[partition]` are its columns' NumPy types, or None for the others."""
        super().__init__(
            crew,
            NONE,
            layout,
            (sum(int(own.borders[-1]) for own in layout.values()), header.shape[1]),
        )
        self._partitions, self.header = partitions, header
        self.names = list(header.columns) if hasattr(header, "columns") else None
        if self.names is None:
            self.dtype = np.result_type(*(own[0] for own in dtypes))
        are_narrow = [
            [own is not None and np.can_cast(own, np.float32) for own in row] for row in dtypes
        ]
        self._is_narrow = np.broadcast_to(np.all(are_narrow, axis=0), self.shape[1])

    def copies_of(self, value: Any) -> Any:
        """A value on each worker, or each one's own of an `Apiece`. It counts as a column."""
        return kept(_second, Parts(self.crew, NONE, self.layout, self.shape[:1]), value)

    def _submit(self, function: Callable[..., Any], arguments: tuple) -> list[Any]:
        self.crew.flush()
        tasks = []
        for worker in self.layout:
            own = [(each.future, each.rows) for each in self._partitions if each.worker == worker]
            tasks += self.crew.submit(worker, function, own, *arguments)
        return tasks

    def read(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """`function(partition, its slice of the worker's rows, *arguments)` for each partition."""
        return self.crew.watch.results(self._submit(function, arguments), _RESULTS_AT_ONCE)

    def learn(self, is_categorical: np.ndarray | None, has_weight: Any) -> Schema:
        has_categories = is_categorical is not None and is_categorical.any()
        is_exact = self.names is None and (self.dtype.kind == "f" or self._is_narrow.all())
        return (
            ()
            if is_exact and not has_categories
            else schemas.learn(self, is_categorical, has_weight)
        )

    def relearn(self, schema: Schema, is_ranked: np.ndarray, has_weight: Any) -> Schema:
        return schemas.with_levels(self, schema, is_ranked, has_weight)

    def sizes(self) -> Apiece:
        return Apiece(int(blocks.borders[-1]) for blocks in self.layout.values())

    def encode(self, schema: Schema) -> Any:
        """Each worker's rows as one table. This uses the partitions up."""
        is_narrow = self._is_narrow.copy()
        for feature, coding in enumerate(schema):
            if coding.changes_numbers:
                is_narrow[feature] = coding.categories is not None
        dtypes = [np.dtype(np.float32 if narrow else np.float64) for narrow in is_narrow]
        store = kept(_new_store, self, self.sizes(), dtypes, self.names is None and not schema)
        shared = self.copies_of(schema)
        tasks = self._submit(_encode, (store, shared))
        for own in self._partitions:
            own.future.release()
        self.crew.watch.wait(tasks)
        return kept(methodcaller("table"), store)

    def results_of(self, function: Callable[[Any], np.ndarray]) -> Any:
        """A function's `[row, width]` floats for each partition, as `[width, row]` parts."""
        store = self.copies_of(StackStore(np.dtype(float)))
        shared = self.copies_of(function)
        self.crew.watch.wait(self._submit(_apply, (store, shared)))
        return kept(_by_column, store)


def _second(_rows: None, value: Any) -> Any:
    return value


def _new_store(_rows: None, n_rows: int, dtypes: list[np.dtype], is_matrix: bool) -> Any:
    return store_for(n_rows, dtypes, is_matrix)


def _by_column(store: StackStore) -> np.ndarray:
    return np.concatenate(store.table().parts).T


def _encode(partition: Any, rows: slice, store: Any, schema: Schema) -> None:
    source = tables.accept(on_host(partition))
    if source.shape[0] != rows.stop - rows.start:
        raise RuntimeError("Dask computed a lost partition of X again, and it has other rows now.")
    store.put(rows.start, tables.encode(source, schema, np.ones(source.shape[1], bool), 1))


def _apply(partition: Any, rows: slice, store: StackStore, function: Callable[..., Any]) -> None:
    store.put(rows.start, function(on_host(partition)))
