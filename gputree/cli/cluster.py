"""Parquet files as training examples on a Dask cluster. Only a sample of rows comes back."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputree.cli import examples, note
from gputree.cli.cells import Cells
from gputree.cli.examples import Examples
from gputree.cli.folders import Folder, Part
from gputree.cli.report import Split
from gputree.cli.sources import arrow, compute, is_number
from gputree.cluster.watch import Watch
from gputree.engine.draws import hashed
from gputree.extras import optional

distributed: Any = optional("distributed", "dask")
frames: Any = optional("dask.dataframe", "dask")
pandas: Any = optional("pandas", "dask")

HELD_OUT_CELLS = 1 << 24  # at most
_CONNECTING_SECONDS = 10
_SURVEYS_AT_ONCE = 100


class Reader(NamedTuple):
    """How every part is read, as judged from the first one."""

    options: argparse.Namespace
    schema: Any
    readings: dict[str, str]  # a method of `Cells` for each column. The target is last.
    held_share: float

    def read(self, part: Part, first: int) -> tuple[Any, np.ndarray]:
        """The rows that have a target, and a number in [0, 1) for each."""
        table = part.fragment.to_table(self.schema, list(self.readings), use_threads=False)
        table = arrow.table(
            {
                name: getattr(Cells(name, self.options, part.place), reading)(table[name])
                for name, reading in self.readings.items()
            }
        )
        draws = hashed(np.zeros(len(table), np.uint64), first + np.arange(len(table))) / 2.0**64
        has_target = compute.invert(compute.is_null(table.columns[-1], nan_is_null=True))
        if compute.all(has_target).as_py():
            return table, draws
        return table.filter(has_target), draws[has_target.to_numpy()]


class Survey(NamedTuple):
    n_rows: int
    n_missing: list[int]
    targets: Any  # some of the different ones
    held_out: Any
    others: Any  # the targets of as many other rows


def _survey(part: Part, first: int, reader: Reader) -> Survey:
    table, draws = reader.read(part, first)
    targets, is_held = table.columns[-1], draws < reader.held_share
    return Survey(
        len(table),
        [column.null_count for column in table.columns],
        targets.unique()[: examples.MOST_NUMBERED_CLASSES + 1].to_pylist(),
        table.filter(is_held),
        targets.filter(~is_held & (draws < 2 * reader.held_share)),
    )


def _as_targets(column: Any, is_classification: bool) -> Any:
    """As `examples.read_examples` has them."""
    if not is_classification:
        return column.cast(arrow.float64(), safe=False)
    is_fraction = is_number(column) and not arrow.types.is_integer(column.type)
    return column.cast(arrow.string()) if is_fraction else column


def _as_frame(table: Any, is_classification: bool) -> Any:
    targets = _as_targets(table.columns[-1], is_classification)
    table = table.set_column(table.num_columns - 1, table.column_names[-1], targets)
    return table.to_pandas(types_mapper=pandas.ArrowDtype)


def _load(part: Part, first: int, reader: Reader, is_classification: bool) -> Any:
    table, draws = reader.read(part, first)
    is_kept = draws >= reader.held_share
    return _as_frame(table if is_kept.all() else table.filter(is_kept), is_classification)


def _reader_for(options: argparse.Namespace, folder: Folder, part: Part, n_rows: int) -> Reader:
    names, target = examples.feature_names(folder.names, options), options.target
    head = part.fragment.to_table(folder.schema, [*names, target])
    readings = {
        name: examples.reading_of(
            Cells(name, options, part.place), head[name], name in options.categorical
        )
        for name in names
    }
    cells, task = Cells(target, options, part.place), examples.task_of(options)
    readings[target] = examples.target_reading(cells, head[target], task)
    return Reader(
        options, folder.schema, readings, min(0.2, HELD_OUT_CELLS / len(readings) / n_rows)
    )


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        client = distributed.Client(address, timeout=_CONNECTING_SECONDS)
    except OSError as error:
        raise OSError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client


def read_examples(options: argparse.Namespace, client: Any) -> tuple[Examples, Split]:
    folder, target = examples.source_of(options), options.target
    parts, sizes = zip(*(list(folder.parts()) or [(None, 0)]), strict=True)
    if not sum(sizes):
        examples.refuse_empty(options)
    firsts, reader = (
        np.cumsum([0, *sizes[:-1]]).tolist(),
        _reader_for(options, folder, parts[0], sum(sizes)),
    )
    tasks = client.map(partial(_survey, reader=reader), parts, firsts, pure=False)
    surveys = list(Watch(client).results(tasks, _SURVEYS_AT_ONCE))
    if not (n_rows := sum(own.n_rows for own in surveys)):
        examples.refuse_empty(options)
    if n_rows < sum(sizes):
        note(f"left out {sum(sizes) - n_rows:,} rows that have no {target!r}.")
    held_out = arrow.concat_tables([own.held_out for own in surveys], promote_options="permissive")
    if not 0 < len(held_out) < n_rows:
        raise ValueError(f"{n_rows} rows are too few to hold some out. Leave out --scheduler.")
    is_classification, task = reader.readings[target] != "numbers", examples.task_of(options)
    if not is_classification:
        distinct = arrow.array({float(value) for own in surveys for value in own.targets})
        is_classification = task == "classification" or (
            not task and examples.are_classes(distinct)
        )
    blank = _as_frame(held_out[:0], is_classification)

    def table_of(own: Reader) -> tuple[Any, Any]:
        load = partial(_load, reader=own, is_classification=is_classification)
        whole = frames.from_map(load, parts, firsts, meta=blank, enforce_metadata=False)
        return whole.drop(columns=target), whole[target]

    n_missing = np.sum([own.n_missing for own in surveys], axis=0).tolist()
    columns = {
        name: examples.described(column, None, count)
        for name, column, count in zip(
            held_out.column_names[:-1], held_out.columns, n_missing, strict=False
        )
    }
    truth = _as_targets(held_out[target], is_classification).to_numpy()
    others = np.concatenate(
        [_as_targets(own.others, is_classification).to_numpy() for own in surveys]
    )
    held = held_out.drop_columns(target), truth, others if len(others) else truth
    split = Split(*table_of(reader), n_rows - len(truth), *held)
    return Examples(*table_of(reader._replace(held_share=0.0)), is_classification, columns), split
