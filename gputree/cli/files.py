"""A numeric CSV or Parquet file as training examples."""

import csv
import itertools
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gputree.cli.report import Examples

_MOST_NUMBERED_CLASSES = 20
_HEADER_SEARCH_LINES = 100
_DELIMITERS = ",;\t|"


def read_examples(
    path: Path, target: str, task: str | None, encoding: str, decimal: str
) -> Examples:
    try:
        import pandas as pd
    except ImportError:
        raise ImportError(
            'Reading files needs pandas and pyarrow. From gputree\'s folder, run pip install ".[files]".'
        ) from None
    if path.suffix.lower() in (".parquet", ".pq"):
        frame = pd.read_parquet(path).reset_index(drop=True).rename(columns=str)
        frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    else:
        frame = _read_csv(pd, path, target, encoding, decimal)
    if target not in frame.columns:
        raise ValueError(_no_such_column(path, target, list(frame.columns)))
    frame = frame.dropna(how="all")
    is_labelled = frame[target].notna()
    if not is_labelled.all():
        print(
            f"gputree: left out {(~is_labelled).sum():,} rows that have no {target!r}.",
            file=sys.stderr,
        )
        frame = frame[is_labelled]
    if frame.empty or frame.shape[1] < 2:
        raise ValueError(
            f"{path} needs rows with a {target!r}, and another column to predict it from."
        )
    labels = frame.pop(target)
    X = np.stack([_numbers(pd, frame[name]) for name in frame.columns]).T
    y, is_classification = _targets(pd, labels, task)
    return Examples(path.name, X, y, list(frame.columns), is_classification)


def _no_such_column(path: Path, target: str, names: list[str]) -> str:
    return f"{path} has no column {target!r}. It has: {', '.join(map(repr, names[:50]))}."


def _read_csv(pd: Any, path: Path, target: str, encoding: str, decimal: str) -> Any:
    try:
        with path.open(encoding=encoding) as file:
            head = list(itertools.islice(file, _HEADER_SEARCH_LINES))
            skipped, delimiter, names = _find_header(path, head, target)
            file.seek(0)
            for _ in range(skipped + 1):
                file.readline()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `_numbers` names the cell
                warnings.simplefilter("error", pd.errors.ParserWarning)
                frame = pd.read_csv(
                    file,
                    sep=delimiter,
                    decimal=decimal,
                    names=range(len(names) + 1),
                    index_col=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    converters={names.index(target): str.strip},  # "None" and "NA" can be classes
                )
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not {error.encoding} text. Name its encoding with --encoding."
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(
            f"{path} has a row that does not match its header, counting lines below it: {error}"
        ) from None
    frame.index = pd.RangeIndex(skipped + 2, skipped + 2 + len(frame), name="line")
    if (surplus := frame.pop(len(names)).dropna()).size:
        raise ValueError(
            f"Line {surplus.index[0]} of {path} has more values than the header has names."
        )
    frame.columns = names
    frame[target] = _parse_labels(pd, frame[target], decimal)
    unnamed = frame.loc[:, frame.columns == ""]
    if unnamed.notna().any(axis=None):
        print("gputree: left out the columns that have no name.", file=sys.stderr)
    return frame.loc[:, frame.columns != ""]


def _find_header(path: Path, head: list[str], target: str) -> tuple[int, str, list[str]]:
    """The header is the first line that names the target. Returns its index, delimiter and names."""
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


def _parse_labels(pd: Any, texts: Any, decimal: str) -> Any:
    """Numbers if they all are, or stand for no value; otherwise the text as it is."""
    texts = texts.mask(texts == "")
    numbers = pd.to_numeric(texts.str.replace(decimal, "."), errors="coerce")
    is_blank = texts.isna() | texts.str.lower().isin(["na", "n/a", "#n/a", "nan", "null"])
    return numbers if numbers.notna().any() and (numbers.notna() | is_blank).all() else texts


def _numbers(pd: Any, column: Any) -> np.ndarray:
    if column.dtype.kind in "mM":
        raise ValueError(f"Column {column.name!r} holds dates or times. Convert it to numbers.")
    numbers = pd.to_numeric(column, errors="coerce")
    unread = column[numbers.isna() & column.notna()]
    if len(unread):
        raise ValueError(
            f"Column {column.name!r} must hold numbers, but {column.index.name} {unread.index[0]} "
            f"has {unread.iloc[0]!r}. Leave a missing value empty; for decimal commas pass --decimal ,"
        )
    return numbers.to_numpy(
        np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan
    )


def _targets(pd: Any, labels: Any, task: str | None) -> tuple[np.ndarray, bool]:
    """The targets, and whether they are classes."""
    if labels.dtype.kind not in "iuf" and task != "regression":
        texts = labels.astype(str)
        distinct = pd.Series(texts.unique())
        # Many different numbers, and something else: more likely a typo than as many classes.
        if task or distinct.str.fullmatch(r"[-+]?[\d.,]+").sum() <= _MOST_NUMBERED_CLASSES:
            return texts.to_numpy(object), True
    values = _numbers(pd, labels).astype(np.float64)
    is_whole = bool(np.all((values == np.floor(values)) & (np.abs(values) < 2**53)))
    if task == "classification" or (
        not task and is_whole and labels.nunique() <= _MOST_NUMBERED_CLASSES
    ):
        return values.astype(np.int64) if is_whole else values, True
    return values, False
