"""A file as training examples."""

import argparse
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gputree.cli import note
from gputree.cli.cells import Cells
from gputree.cli.sources import arrow, compute, is_number, is_text, open_source
from gputree.cli.spellings import lookalikes

_MOST_NUMBERED_CLASSES = 20


class Examples(NamedTuple):
    X: Any  # an Arrow table, or on a cluster a Dask DataFrame
    y: Any
    is_classification: bool
    columns: dict[str, str]  # how each was read


def task_of(options: argparse.Namespace) -> str | None:
    target, task = options.target, options.task
    if target in options.categorical and (task := task or "classification") != "classification":
        raise ValueError(f"{target!r} cannot be both categorical and a regression's target.")
    return task


def source_of(options: argparse.Namespace) -> Any:
    if options.target in options.drop:
        raise ValueError(f"{options.target!r} cannot be both the target and dropped.")
    return open_source([options.target, *options.drop, *options.categorical], [], options)


def refuse_empty(options: argparse.Namespace) -> NoReturn:
    raise ValueError(
        f"{options.file} needs rows with a {options.target!r}, and a column to predict it from."
    )


def feature_names(names: list[str], options: argparse.Namespace) -> list[str]:
    chosen = [
        name for name in names if name and name != options.target and name not in options.drop
    ]
    return chosen or refuse_empty(options)


def reading_of(cells: Cells, column: Any, is_categorical: bool) -> str:
    """The method of `cells` that reads a feature."""
    if is_categorical:
        return "known"
    if is_text(column) or arrow.types.is_dictionary(column.type):
        if cells.known(column).null_count == len(column):
            return "blank"
        return cells.look_of(column) if is_text(column) else "known"
    if column.type == arrow.null():
        return "blank"
    return "numbers" if is_number(column) else "as_typed"


def _feature(cells: Cells, column: Any, is_categorical: bool) -> Any:
    return getattr(cells, reading_of(cells, column, is_categorical))(column)


def target_reading(cells: Cells, column: Any, task: str | None) -> str:
    """As `reading_of`. Only numbers may be other than classes."""
    if column.type.num_fields:
        raise ValueError(
            f"The target {cells.name!r} holds {column.type}, not one value in each row."
        )
    if task == "regression" or is_number(column):
        return "numbers"
    if column.type == arrow.bool_():
        return "as_typed"
    are_words = not cells.are_numbers(column) and (task or not cells.looks_numeric(column))
    return "labels" if are_words else "numbers"


def _are_classes(floats: Any) -> bool:
    is_whole = compute.all(compute.equal(floats, compute.floor(floats))).as_py()
    return bool(is_whole) and compute.count_distinct(floats).as_py() <= _MOST_NUMBERED_CLASSES


def read_targets(cells: Cells, column: Any, task: str | None) -> tuple[Any, bool]:
    """The targets, and whether they are classes. Those keep their spelling."""
    if (reading := target_reading(cells, column, task)) != "numbers":
        return getattr(cells, reading)(column), True
    numbers = cells.numbers(column)
    floats = numbers.cast(arrow.float64(), safe=False)
    floats = compute.if_else(compute.is_nan(floats), None, floats)
    if task == "regression" or not (task or _are_classes(floats)):
        return floats, False
    # Of 1 and 1.0, the first spelling stands for both.
    distinct = numbers.filter(floats.is_valid()).unique()
    spellings = cells.known(column.take(compute.index_in(distinct, numbers.combine_chunks())))
    if arrow.types.is_integer(numbers.type) and spellings.to_pylist() == list(map(str, distinct)):
        return numbers, True
    return spellings.take(compute.index_in(numbers, distinct)), True


def described(column: Any, n_categories: int | None, n_missing: int) -> str:
    if _has_categories(column):
        kind = "categories"
        if n_categories is not None:
            kind = f"{n_categories:,} categor{'y' if n_categories == 1 else 'ies'}"
    else:
        kind = "numbers" if is_number(column) else "dates or times"
    return kind + f", {n_missing:,} missing" * bool(n_missing)


def _has_categories(column: Any) -> bool:
    return is_text(column) or column.type == arrow.bool_()


def _described(column: Any) -> str:
    count = len(column.drop_null().unique()) if _has_categories(column) else None
    return described(column, count, column.null_count)


def read_examples(options: argparse.Namespace) -> Examples:
    target, task, source = options.target, task_of(options), source_of(options)
    table = source.whole([target, *options.categorical])

    def cells(name: str) -> Cells:
        return Cells(name, options, source.place)

    y, is_classification = read_targets(cells(target), table[target], task)
    unnamed = (own for name, own in zip(source.names, table.columns, strict=False) if not name)
    if any(cells("").known(column).null_count < len(column) for column in unnamed):
        note("left out the columns that have no name.")
    names = feature_names(source.names, options)
    if y.null_count == len(y):
        refuse_empty(options)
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
