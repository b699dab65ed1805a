"""A numeric CSV or Parquet file as training examples."""

import csv
import itertools
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from gputree.cli.report import Examples

_MOST_NUMBERED_CLASSES = 20
_HEADER_SEARCH_LINES = 100
_DELIMITERS = ",;\t|"
_MISSING = pyarrow.csv.ConvertOptions().null_values


def read_examples(
    path: Path, target: str, task: str | None, encoding: str, decimal: str
) -> Examples:
    if path.suffix.lower() in (".parquet", ".pq"):
        frame = pd.read_parquet(path).rename(columns=str)
        frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    else:
        frame = _read_csv(path, target, encoding, decimal)
    if target not in frame.columns:
        raise ValueError(_no_such_column(path, target, list(frame.columns)))
    frame = frame.dropna(how="all")
    if n_unlabelled := frame[target].isna().sum():
        print(f"gputree: left out {n_unlabelled:,} rows that have no {target!r}.", file=sys.stderr)
        frame = frame.dropna(subset=target)
    if frame.empty or frame.shape[1] < 2:
        raise ValueError(f"{path} needs rows with a {target!r}, and a column to predict it from.")
    y, is_classification = _targets(frame.pop(target), task, decimal)
    X = np.stack([_numbers(frame[name], decimal) for name in frame.columns]).T
    return Examples(path.name, X, y, list(frame.columns), is_classification)


def _no_such_column(path: Path, target: str, names: list[str]) -> str:
    return f"{path} has no column {target!r}. It has: {', '.join(map(repr, names[:50])) or 'none'}."


def _read_csv(path: Path, target: str, encoding: str, decimal: str) -> pd.DataFrame:
    """The rows, indexed by their line numbers."""
    blank_lines = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        blank_lines.append(row.number)
        return "error" if row.text.strip() else "skip"

    try:
        with path.open(encoding=encoding) as file:
            head = list(itertools.islice(file, _HEADER_SEARCH_LINES))
        header, delimiter, names = _find_header(path, head, target)
        frame = pyarrow.csv.read_csv(
            path,
            # Without threads, its errors give line numbers.
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=header + 1, column_names=names, encoding=encoding
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types={target: "string"}, decimal_point=decimal),
        ).to_pandas()
    except UnicodeError:
        raise ValueError(f"{path} is not in {encoding}. Name its own with --encoding.") from None
    lines = pd.RangeIndex(header + 2, header + 2 + len(frame) + len(blank_lines), name="line")
    frame.index = lines.drop(blank_lines)
    labels = frame[target].str.strip()
    numbers, is_unread = _parse_numbers(labels, decimal)
    # Among numbers "NA" is a missing value. Among words it may be a class.
    frame[target] = labels.mask(labels == "") if is_unread.any() else numbers
    if frame.loc[:, frame.columns == ""].notna().any(axis=None):
        print("gputree: left out the columns that have no name.", file=sys.stderr)
    return frame.loc[:, frame.columns != ""]


def _find_header(path: Path, head: list[str], target: str) -> tuple[int, str, list[str]]:
    """The index, delimiter and names of the first line that names the target."""
    rows = [
        (
            index,
            delimiter,
            [
                name.strip()
                for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ],
        )
        for index, line in enumerate(head)
        for delimiter in _DELIMITERS
    ]
    for index, delimiter, names in rows:
        if target in names and len(names) > 1:
            if repeated := sorted({name for name in names if name and names.count(name) > 1}):
                raise ValueError(f"{path} has several columns named {repeated[0]!r}.")
            return index, delimiter, names
    raise ValueError(
        _no_such_column(path, target, max((row[2] for row in rows), key=len, default=[]))
    )


def _parse_numbers(texts: pd.Series, decimal: str) -> tuple[pd.Series, pd.Series]:
    """The numbers, and which texts are neither a number nor a way to write a missing one."""
    texts = texts.astype("string").str.strip()
    swapped = texts.str.translate(str.maketrans(decimal + ".", "." + decimal))
    numbers = pd.to_numeric(swapped, errors="coerce")
    return numbers, numbers.isna() & texts.notna() & ~texts.isin(_MISSING)


def _numbers(column: pd.Series, decimal: str) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        numbers, is_unread = _parse_numbers(column, decimal)
        if is_unread.any():
            place = is_unread.idxmax()
            text = str(column[place])
            hint = f" The decimal mark is {decimal!r}: see --decimal." if _is_numeral(text) else ""
            raise ValueError(
                f"Column {column.name!r} must hold numbers, but {column.index.name} {place} has "
                f"{text!r}.{hint}"
            )
        column = numbers
    return column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)


def _is_numeral(text: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]*\d", text.strip()) is not None


def _targets(labels: pd.Series, task: str | None, decimal: str) -> tuple[np.ndarray, bool]:
    """The targets, and whether they are classes."""
    if labels.dtype.kind not in "iuf" and task != "regression":
        texts = labels.astype(str)
        # Many different numbers and a word are more likely a typo than so many classes.
        if task or sum(map(_is_numeral, texts.unique())) <= _MOST_NUMBERED_CLASSES:
            return texts.to_numpy(object), True
    values = _numbers(labels, decimal)
    is_whole = bool(np.all((values == np.floor(values)) & (np.abs(values) < 2**53)))
    are_few = is_whole and labels.nunique() <= _MOST_NUMBERED_CLASSES
    if task == "classification" or (are_few and not task):
        return values.astype(np.int64) if is_whole else values.astype(str), True
    return values, False
