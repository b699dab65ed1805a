"""Parquet files as training examples on a Dask cluster. Only a sample of rows comes back."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputree.cli import examples, note
from gputree.cli.cells import Cells
from gputree.cli.examples import Examples
from gputree.cli.folders import Part
from gputree.cli.report import Split
from gputree.cli.sources import arrow, compute, is_text
from gputree.cluster.watch import Watch
from gputree.engine.draws import hashed
from gputree.extras import optional

distributed: Any = optional("distributed", "dask")
frames: Any = optional("dask.dataframe", "dask")
pandas: Any = optional("pandas", "dask")

HELD_OUT_CELLS = 1 << 24  # at most
_CONNECTING_SECONDS = 10
_SURVEYS_AT_ONCE = 100
_SPELLINGS = 1000  # with more of them, numbers are amounts


class Reader(NamedTuple):
    """How every part is read."""

    options: argparse.Namespace
    schema: Any
    readings: dict[str, str]  # a method of `Cells` for each column. The target is last.
    held_share: float

    def read(self, part: Part, first: int) -> tuple[Any, np.ndarray, Any]:
        """The rows that have a target, a number in [0, 1) for each, and their targets as stored."""
        stored = part.fragment.to_table(self.schema, list(self.readings), use_threads=False)
        table = arrow.table(
            {
                name: getattr(Cells(name, self.options, part.place), reading)(stored[name])
                for name, reading in self.readings.items()
            }
        )
        draws = hashed(np.zeros(len(table), np.uint64), first + np.arange(len(table))) / 2.0**64
        has_target = compute.invert(compute.is_null(table.columns[-1], nan_is_null=True))
        if compute.all(has_target).as_py():
            return table, draws, stored.columns[-1]
        return (
            table.filter(has_target),
            draws[has_target.to_numpy()],
            stored.columns[-1].filter(has_target),
        )


class Survey(NamedTuple):
    n_rows: int
    n_missing: list[int]
    spellings: Any  # the different targets, as far as they matter
    held_out: Any
    others: Any  # the targets of as many other rows


class Labels(NamedTuple):
    """The classes that numbers stand for, spelled as in the files. A regression has none."""

    numbers: Any
    spelled: Any

    def of(self, numbers: Any) -> Any:
        if self.spelled is None:
            return numbers.cast(arrow.float64(), safe=False)
        return self.spelled.take(compute.index_in(numbers.cast(self.numbers.type), self.numbers))


def _survey(part: Part, first: int, reader: Reader) -> Survey:
    table, draws, stored = reader.read(part, first)
    is_held = draws < reader.held_share
    is_told = examples.task_of(reader.options) == "classification"
    return Survey(
        len(table),
        [column.null_count for column in table.columns],
        stored.unique()[: None if is_told else _SPELLINGS],
        table.filter(is_held),
        table.columns[-1].filter(~is_held & (draws < 2 * reader.held_share)),
    )


def _labels_for(reader: Reader, surveys: list[Survey]) -> Labels | None:
    """None if the targets are classes already."""
    options = reader.options
    if reader.readings[options.target] != "numbers":
        return None
    cells = Cells(options.target, options, str)
    stored = arrow.chunked_array(own.spellings for own in surveys)
    spelled, is_classification = examples.read_targets(cells, stored, examples.task_of(options))
    return Labels(cells.numbers(stored).combine_chunks(), spelled if is_classification else None)


def _as_frame(table: Any, labels: Labels | None) -> Any:
    if labels:
        table = table.set_column(
            table.num_columns - 1, table.column_names[-1], labels.of(table.columns[-1])
        )
    return table.to_pandas(types_mapper=pandas.ArrowDtype)


def _load(part: Part, first: int, reader: Reader, labels: Labels | None) -> Any:
    table, draws, _ = reader.read(part, first)
    is_kept = draws >= reader.held_share
    return _as_frame(table if is_kept.all() else table.filter(is_kept), labels)


def _reading_of(name: str, options: argparse.Namespace, schema: Any, parts: Sequence[Part]) -> str:
    """Text is judged by the first part that has any."""
    column = schema.empty_table()[name]
    cells, is_categorical = Cells(name, options, str), name in options.categorical
    if is_text(column) or arrow.types.is_dictionary(column.type):
        for part in parts:
            column = part.fragment.to_table(schema, [name])[name]
            if cells.known(column).null_count < len(column):
                break
    if name == options.target:
        return examples.target_reading(cells, column, examples.task_of(options))
    return examples.reading_of(cells, column, is_categorical)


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
    names = [*examples.feature_names(folder.names, options), target]
    readings = {name: _reading_of(name, options, folder.schema, parts) for name in names}
    held_share = min(0.2, HELD_OUT_CELLS / len(names) / sum(sizes))
    firsts = np.cumsum([0, *sizes[:-1]]).tolist()
    reader = Reader(options, folder.schema, readings, held_share)
    tasks = client.map(partial(_survey, reader=reader), parts, firsts, pure=False)
    surveys = list(Watch(client).results(tasks, _SURVEYS_AT_ONCE))
    if not (n_rows := sum(own.n_rows for own in surveys)):
        examples.refuse_empty(options)
    if n_rows < sum(sizes):
        note(f"left out {sum(sizes) - n_rows:,} rows that have no {target!r}.")
    held_out = arrow.concat_tables([own.held_out for own in surveys], promote_options="permissive")
    if not 0 < len(held_out) < n_rows:
        raise ValueError(f"{n_rows} rows are too few to hold some out. Leave out --scheduler.")
    labels = _labels_for(reader, surveys)
    is_classification = not labels or labels.spelled is not None
    blank = _as_frame(held_out[:0], labels)

    def table_of(own: Reader) -> tuple[Any, Any]:
        load = partial(_load, reader=own, labels=labels)
        whole = frames.from_map(load, parts, firsts, meta=blank, enforce_metadata=False)
        return whole.drop(columns=target), whole[target]

    n_missing = np.sum([own.n_missing for own in surveys], axis=0).tolist()
    columns = {
        name: examples.described(column, None, count)
        for name, column, count in zip(
            held_out.column_names[:-1], held_out.columns, n_missing, strict=False
        )
    }
    sampled = [held_out[target], *(own.others for own in surveys)]
    truth, *rest = ((labels.of(own) if labels else own).to_numpy() for own in sampled)
    others = np.concatenate(rest)
    held = held_out.drop_columns(target), truth, others if len(others) else truth
    split = Split(*table_of(reader), n_rows - len(truth), *held)
    return Examples(*table_of(reader._replace(held_share=0.0)), is_classification, columns), split
