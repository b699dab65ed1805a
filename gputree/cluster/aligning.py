"""Targets and weights, brought to the workers that have their rows."""

from typing import Any

import numpy as np

from gputree.cluster.computing import Computed
from gputree.cluster.partitions import on_host
from gputree.cluster.source import Partitioned
from gputree.devices import to_host
from gputree.spread import Apiece, Blocks, kept


def beside(table: Partitioned, name: str, values: Any) -> Any:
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
