"""`gputree predict`."""

import argparse
import csv
import gzip
import io
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gputree.cli import note
from gputree.cli.arguments import flag_of
from gputree.cli.cells import Cells, trimmed
from gputree.cli.sources import Text, arrow, compute, is_number, is_text, open_source
from gputree.cli.spellings import Speller
from gputree.estimators.features import feature_names
from gputree.export.view import tree_of, used_features
from gputree.extras import optional
from gputree.rules.conditions import coding_of
from gputree.storage.files import load
from gputree.tables.codings import Coding
from gputree.writing import refuse_overwriting, replacing

# Labels such as "+", "-1" and "-ve" call nothing, and stay as they were typed.
_FORMULA = re.compile(r"\s*(=.|[-+@].*[(|!])", re.DOTALL)


def _as_in_training(cells: Cells, column: Any, coding: Coding) -> Any:
    """Of a column that is not text in the model."""
    kind = coding.dtype.kind
    if kind in "iuf" and (is_text(column) or is_number(column)):
        return cells.numbers(column)
    if not is_text(column):
        return column
    if kind == "M":
        return cells.dates(column, coding.is_zoned)
    return cells.flags(column) if kind == "b" else cells.clock_times(column)


def _recall_spelling(model: Any, options: argparse.Namespace) -> None:
    """The flags of `fit` hold unless they are given anew."""
    kept = {
        name: own
        for name, own in vars(model).get("spelling_", {}).items()
        if not vars(options)[name]
    }
    if options.decimal:
        kept.pop("thousands", None)
    if kept:
        note(
            "reading as fit did: "
            + ", ".join(f"{flag_of(name)} {own!r}" for name, own in kept.items())
        )
    vars(options).update({"decimal": options.decimal or ".", **kept})


def _is_blank(batch: Any) -> np.ndarray:
    is_blank = np.ones(len(batch), bool)
    for column in batch.columns:
        if is_blank.any():
            is_blank &= compute.equal(trimmed(column), "").to_numpy()
    return is_blank


def _outputs(model: Any, X: Any, kept: list[str], with_shares: bool) -> dict[str, np.ndarray]:
    predicted, name = model.predict(X), getattr(model, "target_name_", "prediction")
    name = f"predicted_{name}" if name in kept else name
    if predicted.ndim > 1:
        return {f"{name}_{output}": own for output, own in enumerate(predicted.T)}
    shares = zip(model.classes_, model.predict_proba(X).T, strict=True) if with_shares else ()
    return {name: predicted, **{f"P({label})": own for label, own in shares}}


def _predictions(model: Any, options: argparse.Namespace) -> Iterator[list[tuple[str, Any]]]:
    """Batches of named columns. The file needs only the columns that the model reads."""
    names, schema = feature_names(model), tree_of(model, 0).schema
    used = np.flatnonzero(used_features(model)).tolist()
    source = open_source([names[own] for own in used] + options.keep, names, options)
    codings, first, n_blank = {names[own]: coding_of(schema, own) for own in used}, 0, 0
    spellers = {
        name: Speller(coding.categories.tolist())
        for name, coding in codings.items()
        if coding.categories is not None and coding.dtype == object
    }
    may_be_blank = isinstance(source, Text) and len(source.names) > 1
    for batch in source.batches():
        columns = dict.fromkeys(names, arrow.nulls(len(batch), arrow.float64()))
        for name, coding in codings.items():
            cells = Cells(name, options, source.place, first)
            if name in spellers:
                columns[name] = spellers[name].respelled(cells, batch[name])
            else:
                columns[name] = _as_in_training(cells, batch[name], coding)
        X, first = arrow.table(columns), first + len(batch)
        if may_be_blank and (is_blank := _is_blank(batch)).any():
            X = X.filter(~is_blank)
            batch = batch.filter(~is_blank)
            n_blank += is_blank.sum()
        if len(batch):
            kept = [(name, batch[name]) for name in options.keep]
            yield kept + list(_outputs(model, X, options.keep, options.probabilities).items())
    for name, speller in spellers.items():
        if speller.n_new:
            note(f"{speller.n_new:,} values of {name!r} are new categories, and count as missing.")
    if n_blank:
        note(f"left out {n_blank:,} empty rows.")
    if first == n_blank:
        raise ValueError(f"{options.file} has no rows.")


def _write_text(batches: Iterator[list[tuple[str, Any]]], file: Any, delimiter: str) -> None:
    writer, formula = csv.writer(file, delimiter=delimiter, lineterminator="\n"), ""

    def as_text(cell: Any) -> Any:
        nonlocal formula
        if isinstance(cell, str) and _FORMULA.match(cell):
            formula = cell
            return f"'{cell}"
        return cell

    for number, batch in enumerate(batches):
        if not number:
            writer.writerow(as_text(name) for name, _ in batch)
        columns = (
            own.tolist() if isinstance(own, np.ndarray) else own.to_pylist() for _, own in batch
        )
        writer.writerows(zip(*(map(as_text, own) for own in columns), strict=True))
    file.flush()
    if formula:
        note(f"cells such as {formula!r} got an apostrophe, lest a spreadsheet run them.")


def _write_parquet(batches: Iterator[list[tuple[str, Any]]], file: Any) -> None:
    with ExitStack() as closing:
        writer = None
        for batch in batches:
            table = arrow.table([own for _, own in batch], [name for name, _ in batch])
            parquet = optional("pyarrow.parquet", "files")
            writer = writer or closing.enter_context(parquet.ParquetWriter(file, table.schema))
            writer.write_table(table)


def run(options: argparse.Namespace) -> None:
    refuse_overwriting(options.out, options.file, options.model)
    model = load(options.model)
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{options.model} was fitted without column names, so it cannot match a file's."
        )
    if options.probabilities and not (
        is_classifier(model) and getattr(model, "n_outputs_", 1) == 1
    ):
        raise ValueError("--probabilities needs a model that predicts one class for each row.")
    _recall_spelling(model, options)
    batches = _predictions(model, options)
    if not options.out:
        return _write_text(batches, sys.stdout, ",")
    suffixes = options.out.name.lower().split(".")[1:]
    if suffixes[-1:] in (["xls"], ["xlsx"], ["json"]):
        raise ValueError(f"predict writes CSV, TSV or Parquet, and {options.out} names none.")
    with replacing(options.out) as file:
        if suffixes[-1:] in (["parquet"], ["pq"]):
            return _write_parquet(batches, file)
        stream = gzip.GzipFile("", "wb", 6, file) if suffixes[-1:] == ["gz"] else file
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        _write_text(batches, text, "\t" if "tsv" in suffixes else ",")
        if text.detach() is not file:
            stream.close()
    return None
