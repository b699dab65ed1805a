"""A file as training examples."""

import argparse
from typing import Any, NamedTuple

import numpy as np

from gputree.cli import note
from gputree.cli.cells import Cells
from gputree.cli.sources import arrow, compute, is_number, is_text, open_source
from gputree.cli.spellings import lookalikes

_MOST_NUMBERED_CLASSES = 20


class Examples(NamedTuple):
    X: Any  # an Arrow table
    y: np.ndarray
    is_classification: bool
    columns: dict[str, str]  # how each was read


def _feature(cells: Cells, column: Any, is_categorical: bool) -> Any:
    if is_categorical or arrow.types.is_dictionary(column.type):
        return cells.known(column)
    if is_text(column):
        return cells.by_its_look(column)
    if column.type == arrow.null():
        return column.cast(arrow.float64())
    return cells.numbers(column) if is_number(column) else column


def _targets(cells: Cells, column: Any, task: str | None) -> tuple[Any, bool]:
    """The targets, and whether they are classes. Those keep their spelling."""
    if column.type.num_fields:
        raise ValueError(
            f"The target {cells.name!r} holds {column.type}, not one value in each row."
        )
    if column.type == arrow.bool_() and task != "regression":
        return column, True
    column = column if is_number(column) else column.cast(arrow.string())
    may_be_words = is_text(column) and task != "regression" and not cells.are_numbers(column)
    if may_be_words and (task or not cells.looks_numeric(column)):
        return cells.labels(column), True
    numbers = cells.numbers(column)
    floats = numbers.cast(arrow.float64(), safe=False)
    floats = compute.if_else(compute.is_nan(floats), None, floats)
    is_whole = compute.all(compute.equal(floats, compute.floor(floats))).as_py()
    are_few = is_whole and compute.count_distinct(floats).as_py() <= _MOST_NUMBERED_CLASSES
    if task == "regression" or not (task or are_few):
        return floats, False
    # Of 1 and 1.0, the first spelling stands for both.
    distinct = numbers.filter(floats.is_valid()).unique()
    spellings = cells.known(column.take(compute.index_in(distinct, numbers.combine_chunks())))
    if arrow.types.is_integer(numbers.type) and spellings.to_pylist() == list(map(str, distinct)):
        return numbers, True
    return spellings.take(compute.index_in(numbers, distinct)), True


def _described(column: Any) -> str:
    if is_text(column) or column.type == arrow.bool_():
        count = len(column.drop_null().unique())
        kind = f"{count:,} categor{'y' if count == 1 else 'ies'}"
    else:
        kind = "numbers" if is_number(column) else "dates or times"
    return kind + f", {column.null_count:,} missing" * bool(column.null_count)


def read_examples(options: argparse.Namespace) -> Examples:
    target, task = options.target, options.task
    if target in options.drop:
        raise ValueError(f"{target!r} cannot be both the target and dropped.")
    if target in options.categorical and (task := task or "classification") != "classification":
        raise ValueError(f"{target!r} cannot be both categorical and a regression's target.")
    source = open_source([target, *options.drop, *options.categorical], [], options)
    table = source.whole([target, *options.categorical])

    def cells(name: str) -> Cells:
        return Cells(name, options, source.place)

    y, is_classification = _targets(cells(target), table[target], task)
    unnamed = (own for name, own in zip(source.names, table.columns, strict=True) if not name)
    if any(cells("").known(column).null_count < len(column) for column in unnamed):
        note("left out the columns that have no name.")
    names = [name for name in source.names if name and name != target and name not in options.drop]
    if not names or y.null_count == len(y):
        raise ValueError(
            f"{options.file} needs rows with a {target!r}, and a column to predict it from."
        )
    X = arrow.table(
        {own: _feature(cells(own), table[own], own in options.categorical) for own in names}
    )
    if y.null_count:
        has_values = [column.is_valid().to_numpy() for column in X.filter(y.is_null()).columns]
        if count := np.any(has_values, axis=0).sum():
            note(f"left out {count:,} rows that have no {target!r}.")
        X, y = X.filter(y.is_valid()), y.drop_null()
    for name, column in [(target, y), *zip(names, X.columns, strict=True)]:
        if is_text(column) and (pair := lookalikes(column)):
            note(f"in {name!r}, {pair[0]!r} and {pair[1]!r} count as different values.")
    return Examples(
        X, y.to_numpy(), is_classification, {name: _described(X[name]) for name in names}
    )
