"""From the Dask collections that a user passes to rows that stay on a crew of workers."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import dask
import distributed
import numpy as np
from scipy import sparse

from gputree.cluster.crew import Crew
from gputree.cluster.partitions import (
    Packed,
    header_of,
    is_frame,
    on_host,
    pack,
    partitions_of,
    shuffles_before,
)
from gputree.cluster.source import Partition, Partitioned
from gputree.devices import to_host
from gputree.engine.pieces import starts_of
from gputree.spread import Apiece, Blocks, WorkerLostError, is_dask, kept

_UNEVENNESS = 1.05  # a worker keeps the partitions that it has, up to this much of a fair share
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


@contextmanager
def on_workers(examples: tuple, n_jobs: int | None) -> Iterator[tuple]:
    """X, y and the weights, and any more triples, as `Spread`s. Leaving frees the workers."""
    with _client() as client, closing(Crew(client, n_jobs)) as crew:
        spread = _load(crew, ("X", "y", "sample_weight"), examples[:3])
        if len(examples) > 3:
            spread += _load(crew, ("X_val", "y_val", "sample_weight_val"), examples[3:])
        yield spread


def _client() -> AbstractContextManager:
    with suppress(ValueError):
        distributed.get_worker()
        return distributed.worker_client()  # a task must free its thread for those that it submits
    try:
        return nullcontext(distributed.get_client())
    except ValueError:
        raise ValueError(
            "X is a Dask collection, and there is no cluster to read it. Start one with "
            "distributed.Client(), or compute X first."
        ) from None


def _load(crew: Crew, names: tuple[str, str, str], example: tuple) -> tuple:
    X, *by_row = example
    if X is None:
        return example
    if not is_dask(X):
        raise TypeError(f"X is a Dask collection, so {names[0]} must be one too.")
    for name, own in zip(names[1:], by_row, strict=True):
        _refuse_columns(name, own)
    header, collections = header_of(X), [own for own in example if is_dask(own)]
    listed = partitions_of(*collections)
    shuffles = map(shuffles_before, listed)
    of_table = next(shuffles)
    for name, own in zip(names[1:], by_row, strict=True):
        if (is_dask(own) or np.ndim(own)) and of_table != (
            next(shuffles) if is_dask(own) else set()
        ):
            raise ValueError(
                f"The rows of {names[0]} and {name} might not match: Dask would shuffle them "
                "apart. Pass both as columns of one DataFrame, or persist that DataFrame first."
            )
    computed = iter(_compute(crew, collections, listed))
    table = _place(crew, names[0], header, next(computed))
    return table, *(
        _beside(table, name, next(computed) if is_dask(own) else own)
        for name, own in zip(names[1:], by_row, strict=True)
    )


def _refuse_columns(name: str, values: Any) -> None:
    shape = values.shape if is_dask(values) else np.shape(values)
    if len(shape) > 1 and shape[1:] != (1,):
        raise ValueError(f"{name} must have one column. Several outputs cannot run on a cluster.")


def _numpy_type(dtype: Any) -> np.dtype | None:
    return dtype if isinstance(dtype, np.dtype) else getattr(dtype, "numpy_dtype", None)


def _describe(partition: Any) -> Description:
    part = on_host(partition) if isinstance(partition, Packed) else partition
    names = list(map(str, part.columns)) if hasattr(part, "columns") else None
    dtypes = [part.dtype] if names is None else list(map(_numpy_type, part.dtypes))
    return Description(part.shape, names, dtypes, sparse.issparse(part))


def _mapped(function: Callable[[Any], Any], parts: list[Any]) -> list[Any]:
    """Naming the tasks spares hashing them."""
    task, name = (
        dask.delayed(function),
        f"gputree-{function.__name__.strip('_')}-{uuid.uuid4().hex}",
    )
    return [task(part, dask_key_name=(name, number)) for number, part in enumerate(parts)]


def _compute(crew: Crew, collections: list[Any], listed: list[list[Any]]) -> list[Computed]:
    """As one graph, so that the steps that they share run once."""
    listed = [
        _mapped(pack, own) if is_frame(whole) and not distributed.futures_of(whole) else own
        for whole, own in zip(collections, listed, strict=True)
    ]
    parts = [part for own in listed for part in own]
    wanted = parts + _mapped(_describe, parts)
    futures = crew.hold(crew.client.compute(wanted, optimize_graph=False))
    described = list(crew.watch.results(futures[len(parts) :], _DESCRIPTIONS_AT_ONCE))
    crew.watch.wait(futures[: len(parts)])
    spans = map(
        slice, starts_of(np.array(list(map(len, listed)))), np.cumsum(list(map(len, listed)))
    )
    return [Computed(futures[span], described[span]) for span in spans]


def _place(crew: Crew, name: str, header: Any, computed: Computed) -> Partitioned:
    """The first table decides which workers make up the crew."""
    sizes, expected = computed.sizes, _describe(header)
    numbers = np.flatnonzero(sizes).tolist()
    if not numbers:
        raise ValueError(f"{name} needs at least one row, and all its partitions are empty.")
    for number in numbers:
        found = computed.descriptions[number]
        if found.is_sparse:
            raise ValueError("A sparse table cannot run on a cluster.")
        if (found.names, found.shape[1:]) != (expected.names, expected.shape[1:]):
            raise ValueError(f"Partition {number} of {name} has other columns than {name} itself.")
    futures = [computed.futures[number] for number in numbers]
    chosen = _workers_for(crew, futures, sizes[numbers])
    if not crew.addresses:
        crew.hire(sorted(set(chosen)))
    owners = np.array(list(map(crew.watch.needed.index, chosen)))
    firsts, sizes, layout = starts_of(sizes)[numbers], sizes[numbers], {}
    starts = np.empty_like(sizes)
    for worker in np.unique(owners).tolist():
        own = owners == worker
        starts[own] = starts_of(sizes[own])
        layout[worker] = Blocks(np.append(starts[own], sizes[own].sum()), firsts[own])
    partitions = list(
        map(
            Partition,
            futures,
            owners.tolist(),
            map(slice, starts.tolist(), (starts + sizes).tolist()),
        )
    )
    dtypes = [computed.descriptions[number].dtypes for number in numbers]
    return Partitioned(crew, layout, partitions, header, dtypes)


def _workers_for(crew: Crew, futures: list[Any], sizes: np.ndarray) -> list[str]:
    """A partition stays where Dask computed it, unless that worker has more than its share."""
    loads = dict.fromkeys(crew.watch.needed or crew.watch.ask("ncores"), 0)
    if not loads:
        raise WorkerLostError("The Dask cluster has no workers.")
    holders, most = (
        crew.watch.ask("who_has", keys=[own.key for own in futures]),
        sizes.sum() / len(loads) * _UNEVENNESS,
    )
    chosen, homeless = [""] * len(futures), []
    for index, future in enumerate(futures):
        own = [
            each
            for each in holders.get(future.key, ())
            if loads.get(each, np.inf) + sizes[index] <= most
        ]
        if own:
            chosen[index] = min(own, key=loads.__getitem__)
            loads[chosen[index]] += sizes[index]
        else:
            homeless.append(index)
    for index in homeless:
        near = holders.get(futures[index].key, ())
        chosen[index] = min(loads, key=lambda each, near=near: (loads[each], each not in near))  # type: ignore[misc]
        loads[chosen[index]] += sizes[index]
    return chosen


def _beside(table: Partitioned, name: str, values: Any) -> Any:
    """A value for each of the table's rows, however they are partitioned themselves."""
    if values is None:
        return None
    crew, n_rows = table.crew, len(table)
    if np.isscalar(values) and name.startswith("sample_weight"):
        return kept(np.full, table.copies_of(table.sizes()), values)
    if isinstance(values, Computed):
        parts, sizes = values.futures, values.sizes
    else:
        parts = [np.atleast_1d(to_host(values))]
        sizes = np.array([len(parts[0])])
    if sizes.sum() != n_rows:
        raise ValueError(
            f"{name} should have one value for each of the {n_rows} rows of X. Got {sizes.sum()}."
        )
    slices = Apiece(_slices(sizes, blocks) for blocks in table.layout.values())
    if not isinstance(values, Computed):
        return table.copies_of(Apiece(_joined(dict(enumerate(parts)), own) for own in slices))
    inbox = table.copies_of([])
    crew.flush()
    tasks = [
        crew.submit(
            worker, _join_into, [({number: parts[number] for number, _, _ in own},)], own, inbox
        )[0]
        for worker, own in zip(table.layout, slices, strict=True)
    ]
    crew.watch.wait(tasks)
    for future in parts:
        future.release()
    return kept(list.pop, inbox)


def _slices(sizes: np.ndarray, blocks: Blocks) -> list[tuple[int, int, int]]:
    """Of partitions with these sizes, those that make up the blocks: each one's number and span."""
    ends, found = np.cumsum(sizes), []
    for first, stop in zip(blocks.firsts, blocks.firsts + np.diff(blocks.borders), strict=True):
        for number in range(ends.searchsorted(first, "right"), ends.searchsorted(stop) + 1):
            start = ends[number] - sizes[number]
            if sizes[number]:
                found.append((number, int(max(first - start, 0)), int(stop - start)))
    return found


def _joined(parts: dict[int, Any], slices: list[tuple[int, int, int]]) -> np.ndarray:
    arrays = {number: np.asarray(on_host(part)).reshape(-1) for number, part in parts.items()}
    return np.concatenate([arrays[number][start:stop] for number, start, stop in slices])


def _join_into(parts: dict[int, Any], slices: list[tuple[int, int, int]], inbox: list) -> None:
    inbox.append(_joined(parts, slices))
