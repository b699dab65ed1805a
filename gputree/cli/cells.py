"""Columns of text as numbers, dates or categories, and the cell to blame when they are not."""

import argparse
import re
from collections.abc import Callable
from typing import Any

from gputree.cli.sources import arrow, arrow_csv
from gputree.extras import optional

compute: Any = optional("pyarrow.compute", "files")

_MISSING = [*arrow_csv.ConvertOptions().null_values, "?"]
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
# As people write them, with marks, signs of currency and the like.
_NUMERAL = r"(?i)^[-+−(<>\p{Sc} ]*[.,]?\d[\d.,'’\pZ]*(e[-+]?\d+)?[-%)\p{Sc}\pZ]*$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,6})?)?)?)?"
_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_ANY_DATE = (
    r"(?i)^(\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}|(\d{1,2}[-/. ]+)?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    r"[-/., ]+(\d{1,2}[-/., ]+)?\d{2,4})([T ,].*)?$"
)


def is_text(column: Any) -> bool:
    kind = column.type
    return kind in (arrow.string(), arrow.large_string(), arrow.string_view())


def trimmed(column: Any) -> Any:
    """Text without the spaces around it. A quote after a space is no quote to Arrow."""
    text = compute.utf8_trim_whitespace(column.cast(arrow.string()))
    if compute.any(compute.starts_with(text, '"')).as_py():
        is_quoted = compute.starts_with(column.cast(arrow.string()), ' "')
        text = compute.if_else(is_quoted, compute.utf8_trim(text, '"'), text)
    return text


def _without(text: Any, words: list[str]) -> Any:
    return compute.if_else(compute.is_in(text, arrow.array(words, arrow.string())), None, text)


def _share(text: Any, pattern: str) -> float:
    return compute.mean(compute.match_substring_regex(text, pattern)).as_py() or 0.0


class Cells:
    """Reads one column's cells. `place` names a row of the file."""

    def __init__(
        self,
        name: str,
        options: argparse.Namespace,
        place: Callable[[int], str],
        first_row: int = 0,
    ) -> None:
        self._name, self._options, self._place = name, options, place
        self._first_row = first_row
        if options.thousands == options.decimal:
            raise ValueError("--thousands and --decimal must differ.")

    def known(self, column: Any) -> Any:
        return _without(trimmed(column), [*_MISSING, *self._options.missing])

    def labels(self, column: Any) -> Any:
        """Among words, "NA" and "null" may be classes."""
        return _without(trimmed(column), ["", "?", *self._options.missing])

    def _refuse(self, text: Any, is_read: Any, kind: str, advice: Callable[[str], str]) -> None:
        if (row := compute.index(is_read, False).as_py()) >= 0:
            cell = text[row].as_py()
            where = self._place(self._first_row + row)
            raise ValueError(
                f"Column {self._name!r} holds {kind}, but {where} has {cell!r}. {advice(cell)}"
            )

    def _advice(self, cell: str, first: str = "") -> str:
        otherwise = f"If it means a missing value, pass --missing {cell!r}."
        if self._options.command == "fit":
            is_target = self._name == self._options.target
            flag = "--task classification" if is_target else f"--categorical {self._name!r}"
            otherwise += f" For categories, pass {flag}."
        return f"{first} {otherwise}".strip()

    def _number_advice(self, cell: str) -> str:
        has_marks = re.fullmatch(r"[-+]?[\d.,'’\s]+", cell)
        return self._advice(
            cell, "Say what its marks mean with --decimal or --thousands." if has_marks else ""
        )

    def _plain(self, text: Any) -> Any:
        """With a decimal point, and without thousands marks where they stand rightly."""
        decimal, thousands = self._options.decimal, self._options.thousands
        if thousands:
            mark = r"\pZ" if thousands.isspace() else re.escape(thousands)
            is_grouped = compute.match_substring_regex(
                text, rf"^[-+]?\d{{1,3}}({mark}\d{{3}})+(\{decimal}\d*)?$"
            )
            text = compute.if_else(
                is_grouped, compute.replace_substring_regex(text, mark, ""), text
            )
        if decimal == ",":
            text = compute.replace_substring(compute.replace_substring(text, ".", "?"), ",", ".")
        return text

    def are_numbers(self, column: Any) -> bool:
        return _share(self._plain(self.known(column)), _NUMBER) == 1

    def numbers(self, column: Any) -> Any:
        text = self.known(column)
        plain = self._plain(text)
        try:
            floats = plain.cast(arrow.float64())
        except arrow.ArrowInvalid:
            self._refuse(
                text, compute.match_substring_regex(plain, _NUMBER), "numbers", self._number_advice
            )
            raise
        is_whole = compute.all(compute.ascii_is_decimal(compute.ascii_ltrim(plain, "-"))).as_py()
        fits = is_whole and compute.max(compute.abs(floats)).as_py() < 2**63
        return plain.cast(arrow.int64()) if fits else floats

    def dates(self, column: Any, is_zoned: bool | None = None) -> Any:
        text, given = self.known(column), self._options.date_format
        advice = "Name its form with --date-format, such as %d/%m/%Y."
        if given and _share(text, _ISO_DATE) < 1:
            times = compute.strptime(text, given, "us", error_is_null=True)
            is_read = compute.or_(times.is_valid(), text.is_null())
        else:
            is_zoned = _share(text, _ISO_DATE + _ZONE + "$") > 0.5 if is_zoned is None else is_zoned
            is_read = compute.match_substring_regex(text, _ISO_DATE + _ZONE * is_zoned + "$")
            days = compute.strptime(
                compute.utf8_slice_codeunits(text, 0, 10), "%Y-%m-%d", "s", error_is_null=True
            )
            is_read, times = (
                compute.and_(is_read, compute.or_(days.is_valid(), text.is_null())),
                None,
            )
        self._refuse(text, is_read, "dates", lambda cell: self._advice(cell, advice))
        return (
            text.cast(arrow.timestamp("us", "UTC" if is_zoned else None))
            if times is None
            else times
        )

    def flags(self, column: Any) -> Any:
        text = self.known(column)
        self._refuse(
            text,
            compute.match_substring_regex(text, "(?i)^(true|false|1|0)$"),
            "booleans",
            self._advice,
        )
        return text.cast(arrow.bool_())

    def looks_numeric(self, column: Any) -> bool:
        text = self.known(column)
        return max(_share(text, _NUMERAL), _share(text, _NUMBER)) >= 0.5

    def by_its_look(self, column: Any) -> Any:
        """A column that is mostly numbers or dates must be so throughout, and is no category."""
        text = self.known(column)
        if text.null_count == len(text):
            return text.cast(arrow.float64())
        if _share(text, _ANY_DATE) >= 0.5 and not self.are_numbers(column):
            return self.dates(column)
        return self.numbers(column) if self.looks_numeric(column) else text
