"""From the Dask collections that a user passes to rows that stay on a crew of workers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import Any

import distributed
import numpy as np

from gputree.cluster.aligning import beside
from gputree.cluster.computing import Computed, compute, describe
from gputree.cluster.crew import Crew
from gputree.cluster.partitions import header_of, partitions_of, shuffles_before
from gputree.cluster.source import Partition, Partitioned
from gputree.engine.pieces import starts_of
from gputree.spread import Blocks, WorkerLostError, is_dask

_UNEVENNESS = 1.05  # a worker keeps the partitions that it has, up to this much of a fair share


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
    shuffles, *of_others = map(shuffles_before, listed)
    for name, own in zip(names[1:], by_row, strict=True):
        theirs = of_others.pop(0) if is_dask(own) else set()
        if theirs != shuffles and (is_dask(own) or np.ndim(own)):
            raise ValueError(
                f"The rows of {names[0]} and {name} might not match: Dask would shuffle them "
                "apart. Pass both as columns of one DataFrame, or persist that DataFrame first."
            )
    if shuffles:
        crew.watch.shufflers.update(crew.watch.ask("ncores"))
    computed = iter(compute(crew, collections, listed))
    table = _place(crew, names[0], header, next(computed))
    return table, *(
        beside(table, name, next(computed) if is_dask(own) else own)
        for name, own in zip(names[1:], by_row, strict=True)
    )


def _refuse_columns(name: str, values: Any) -> None:
    shape = values.shape if is_dask(values) else np.shape(values)
    if len(shape) > 1 and shape[1:] != (1,):
        raise ValueError(f"{name} must have one column. Several outputs cannot run on a cluster.")


def _place(crew: Crew, name: str, header: Any, computed: Computed) -> Partitioned:
    """The first table decides which workers make up the crew."""
    sizes, expected = computed.sizes, describe(header)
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
    spans = map(slice, starts.tolist(), (starts + sizes).tolist())
    partitions = list(map(Partition, futures, owners.tolist(), spans))
    dtypes = [computed.descriptions[number].dtypes for number in numbers]
    return Partitioned(crew, layout, partitions, header, dtypes)


def _workers_for(crew: Crew, futures: list[Any], sizes: np.ndarray) -> list[str]:
    """A partition stays where Dask computed it, unless that worker has more than its share."""
    loads = dict.fromkeys(crew.watch.needed or crew.watch.ask("ncores"), 0)
    if not loads:
        raise WorkerLostError("The Dask cluster has no workers.")
    holders = crew.watch.ask("who_has", keys=[own.key for own in futures])
    most, chosen = sizes.sum() / len(loads) * _UNEVENNESS, [""] * len(futures)
    for must_fit in (True, False):
        for index, future in enumerate(futures):
            near = [own for own in holders.get(future.key, ()) if own in loads]
            offered = [own for own in near if loads[own] + sizes[index] <= most]
            if not chosen[index] and (offered or not must_fit):
                chosen[index] = min(offered or [*near, *loads], key=loads.__getitem__)
                loads[chosen[index]] += sizes[index]
    return chosen
