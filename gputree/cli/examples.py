"""A file as training examples."""

import argparse
from typing import Any, NamedTuple

import numpy as np

from gputree.cli import note
from gputree.cli.cells import Cells, compute, is_text
from gputree.cli.sources import arrow, open_source

_MOST_NUMBERED_CLASSES = 20


class Examples(NamedTuple):
    title: str
    X: Any  # an Arrow table, or a matrix
    y: np.ndarray
    is_classification: bool
    columns: dict[str, str]  # how each was read


def _feature(cells: Cells, column: Any, is_categorical: bool) -> Any:
    if is_categorical:
        return cells.known(column)
    if is_text(column):
        return cells.by_its_look(column)
    return column.cast(arrow.float64()) if column.type == arrow.null() else column


def _targets(cells: Cells, column: Any, task: str | None) -> tuple[Any, bool]:
    """The targets, and whether they are classes. Those keep their spelling."""
    if is_text(column) and not cells.are_numbers(column) and task != "regression":
        labels = cells.labels(column)
        # Many different numbers and a word are more likely a typo than so many classes.
        if (
            task
            or not cells.looks_numeric(column)
            or len(labels.unique()) <= _MOST_NUMBERED_CLASSES
        ):
            return labels, True
    numbers = cells.numbers(column) if is_text(column) else column
    if not (
        arrow.types.is_integer(numbers.type)
        or arrow.types.is_floating(numbers.type)
        or arrow.types.is_decimal(numbers.type)
    ):
        return numbers if numbers.type == arrow.bool_() else numbers.cast(
            arrow.string()
        ), task != "regression"
    floats = numbers.cast(arrow.float64(), safe=False)
    floats = compute.if_else(compute.is_nan(floats), None, floats)
    is_whole = compute.all(compute.equal(floats, compute.floor(floats))).as_py()
    if task == "regression" or not (
        task or (is_whole and compute.count_distinct(floats).as_py() <= _MOST_NUMBERED_CLASSES)
    ):
        return floats, False
    # Of 1 and 1.0, the first spelling stands for both.
    typed = compute.if_else(floats.is_valid(), cells.known(column), None)
    distinct = numbers.unique()
    spellings = typed.take(compute.index_in(distinct, numbers.combine_chunks()))
    if arrow.types.is_integer(numbers.type) and spellings.combine_chunks().equals(
        distinct.cast(arrow.string())
    ):
        return numbers, True
    return spellings.take(compute.index_in(numbers, distinct)), True


def _described(column: Any) -> str:
    if is_text(column) or arrow.types.is_dictionary(column.type) or column.type == arrow.bool_():
        count = len(column.drop_null().unique())
        kind = f"{count:,} categor{'y' if count == 1 else 'ies'}"
    else:
        kind = "dates or times" if arrow.types.is_temporal(column.type) else "numbers"
    return kind + f", {column.null_count:,} missing" * bool(column.null_count)


def read_examples(options: argparse.Namespace) -> Examples:
    target, path = options.target, options.file
    if target in options.drop:
        raise ValueError(f"{target!r} cannot be both the target and dropped.")
    source = open_source([target, *options.drop, *options.categorical], options)
    table = source.whole([target, *options.categorical, *source.names * bool(options.missing)])

    def cells(name: str) -> Cells:
        return Cells(name, options, source.place)

    y, is_classification = _targets(cells(target), table[target], options.task)
    unnamed = (own for name, own in zip(source.names, table.columns, strict=True) if not name)
    if any(cells("").known(column).null_count < len(column) for column in unnamed):
        note("left out the columns that have no name.")
    names = [name for name in source.names if name and name != target and name not in options.drop]
    X = arrow.table(
        {name: _feature(cells(name), table[name], name in options.categorical) for name in names}
    )
    if not names or y.null_count == len(y):
        raise ValueError(f"{path} needs rows with a {target!r}, and a column to predict it from.")
    if y.null_count:
        unlabelled = X.filter(y.is_null())
        if count := np.any(
            [column.is_valid().to_numpy() for column in unlabelled.columns], axis=0
        ).sum():
            note(f"left out {count:,} rows that have no {target!r}.")
        X, y = X.filter(y.is_valid()), y.drop_null()
    columns = {name: _described(X[name]) for name in names}
    return Examples(path.name, X, y.to_numpy(), is_classification, columns)
