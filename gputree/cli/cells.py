"""Columns of text as numbers, dates or categories, and the cell to blame when they are not."""

import argparse
import re
from collections.abc import Callable
from typing import Any

from gputree.cli.sources import arrow, arrow_csv, compute, is_number, is_text

_MISSING = [*arrow_csv.ConvertOptions().null_values, "?"]
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
# As people write them: with marks, signs of currency, or a short unit.
_NUMERAL = (
    r"""(?i)^(\pL{1,3}[\pZ\p{Sc}])?[-+−(<>='"\p{Sc}\pZ]*[.,]?\d[\d.,'’\pZ]*(e[-+]?\d+)?"""
    r"""([-%)"\p{Sc}\pZ]*|(\pZ|[.,]\d+)[\pL°/²³]{1,4}\.?)$"""
)
_CLOCK = r"^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?)?"
_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_DAY = r"(\d{1,2}(st|nd|rd|th)?[-/., ]+)?"
_ANY_DATE = (
    r"(?i)^([a-z]+,? )?(\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}|(19|20)\d\d-[01]\d|\d\d?/(19|20)\d\d|"
    rf"{_DAY}(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+{_DAY}\d{{2,4}})"
    r"([T ,].*)?$|^\d\d?:\d\d(:\d\d)? ?[ap]m$"
)
_FIRST_YEAR = 1000  # an earlier one was meant to have two digits


def trimmed(column: Any) -> Any:
    """Text without the spaces around it. A quote after a space is no quote to Arrow."""
    column = column.cast(arrow.string())
    text = compute.utf8_trim_whitespace(column)
    if compute.any(compute.starts_with(text, '"')).as_py():
        text = compute.if_else(
            compute.starts_with(column, ' "'), compute.utf8_trim(text, '"'), text
        )
    return text


def _without(column: Any, values: list) -> Any:
    return compute.if_else(compute.is_in(column, arrow.array(values, column.type)), None, column)


def _matches(text: Any, pattern: str) -> Any:
    return compute.match_substring_regex(text, pattern)


def _mostly(text: Any, *patterns: str) -> bool:
    """Whether half of the cells match, or half of the different ones, as among many dashes."""
    counted = text.drop_null().value_counts()
    marks = _matches(counted.field("values"), "|".join(f"({own})" for own in patterns))
    n_cells = compute.sum(counted.field("counts").filter(marks), min_count=0).as_py()
    is_varied = marks.true_count > 2 and 2 * marks.true_count >= len(marks)
    return n_cells > 0 and (is_varied or 2 * n_cells >= len(text) - text.null_count)


class Cells:
    """Reads one column's cells. `place` names a row of the file."""

    def __init__(
        self,
        name: str,
        options: argparse.Namespace,
        place: Callable[[int], str],
        first_row: int = 0,
    ) -> None:
        self.name, self._options, self._place, self._first_row = name, options, place, first_row
        if options.thousands == options.decimal:
            raise ValueError("--thousands and --decimal must differ. For 1.234,5 pass both.")

    def known(self, column: Any) -> Any:
        return _without(trimmed(column), [*_MISSING, *self._options.missing])

    def labels(self, column: Any) -> Any:
        """Among words, "NA" and "null" may be classes."""
        return _without(trimmed(column), ["", "?", *self._options.missing])

    def _refuse(self, text: Any, is_read: Any, kind: str, advise: Callable[[str], str]) -> None:
        if (row := compute.index(is_read, False).as_py()) < 0:
            return
        cell, where = text[row].as_py(), self._place(self._first_row + row)
        advice = advise(cell) or f"If it means a missing value, pass --missing {cell!r}."
        if self._options.command == "fit":
            advice += f" For categories, pass --categorical {self.name!r}."
        raise ValueError(f"Column {self.name!r} holds {kind}, but {where} has {cell!r}. {advice}")

    @staticmethod
    def _number_advice(cell: str) -> str:
        if re.fullmatch(r"[-+]?[\d.,'’\s]*\d", cell):
            return "Say what its marks mean with --decimal or --thousands."
        if re.search(r"\d", cell) and (unit := re.search(r"[^-+\d.,\s]+", cell)):
            return f"Pass --unit {unit[0]!r} if that is a unit, or --missing {cell!r}."
        return ""

    def _plain(self, text: Any) -> Any:
        """With a decimal point, and without units, or thousands marks where they stand rightly."""
        decimal, thousands = self._options.decimal, self._options.thousands
        for unit in self._options.unit:
            text = compute.utf8_trim_whitespace(compute.replace_substring(text, unit, ""))
        if thousands:
            mark = r"\pZ" if thousands.isspace() else re.escape(thousands)
            is_grouped = _matches(text, rf"^[-+]?\d{{1,3}}({mark}\d{{3}})+(\{decimal}\d*)?$")
            text = compute.if_else(
                is_grouped, compute.replace_substring_regex(text, mark, ""), text
            )
        if decimal == ",":
            text = compute.replace_substring(compute.replace_substring(text, ".", "?"), ",", ".")
        return text

    def are_numbers(self, column: Any) -> bool:
        return bool(compute.all(_matches(self._plain(self.known(column)), _NUMBER)).as_py())

    def looks_numeric(self, column: Any) -> bool:
        return _mostly(self._plain(self.known(column)), _NUMERAL, _NUMBER) or _mostly(
            self.known(column), _NUMERAL
        )

    def _parsed(self, column: Any) -> Any:
        text = self.known(column)
        plain = self._plain(text)
        try:
            floats = plain.cast(arrow.float64())
        except arrow.ArrowInvalid:
            self._refuse(text, _matches(plain, _NUMBER), "numbers", self._number_advice)
            raise
        if compute.all(compute.ascii_is_decimal(compute.ascii_ltrim(plain, "-"))).as_py():
            low, high = compute.min_max(floats).as_py().values()
            if max(-low, high) < 2**63 or 0 <= low <= high < 2**64:
                return plain.cast(arrow.int64() if high < 2**63 else arrow.uint64())
        return floats

    def numbers(self, column: Any) -> Any:
        """From text, or from numbers, of which some may stand for a missing value."""
        if not (is_text(column) or is_number(column)):
            column = column.cast(arrow.string())
        numbers = self._parsed(column) if is_text(column) else column
        words = self._plain(arrow.array(self._options.missing, arrow.string()))
        if codes := words.filter(_matches(words, _NUMBER)).cast(arrow.float64()).to_pylist():
            is_known = _without(numbers.cast(arrow.float64(), safe=False), codes).is_valid()
            numbers = compute.if_else(is_known, numbers, None)
        return numbers

    def _by_format(self, text: Any) -> Any:
        """Null where `--date-format` does not fit."""
        given = self._options.date_format
        times = compute.strptime(text, given, "us", error_is_null=True)
        return compute.if_else(compute.less(compute.year(times), _FIRST_YEAR), None, times)

    def _suits_format(self, text: Any) -> bool:
        n_read = self._options.date_format and compute.count(self._by_format(text)).as_py()
        return bool(n_read) and 2 * n_read >= compute.count(text).as_py()

    def dates(self, column: Any, is_zoned: bool | None = None) -> Any:
        def advise(cell: str) -> str:
            return "Name its form with --date-format, such as %d/%m/%Y." * any(
                map(str.isdigit, cell)
            )

        text = self.known(column)
        if self._suits_format(text):
            times = self._by_format(text)
            self._refuse(text, compute.or_(times.is_valid(), text.is_null()), "dates", advise)
            return times
        is_zoned = _mostly(text, _ISO_DATE + _ZONE + "$") if is_zoned is None else is_zoned
        days = compute.utf8_slice_codeunits(text, 0, 10)
        is_day = compute.strptime(days, "%Y-%m-%d", "s", error_is_null=True).is_valid()
        is_read = compute.and_(_matches(text, _ISO_DATE + _ZONE * is_zoned + "$"), is_day)
        self._refuse(text, is_read, "dates", advise)
        unit = "ns" if compute.any(_matches(text, r"\.\d{7}")).as_py() else "us"
        return text.cast(arrow.timestamp(unit, "UTC" if is_zoned else None))

    def clock_times(self, column: Any) -> Any:
        """As the time since midnight."""
        text = self.known(column)
        self._refuse(text, _matches(text, _CLOCK), "times of day", lambda _: "")
        padded = compute.replace_substring_regex(text, r"^(\d):", r"0\1:")
        moments = compute.replace_substring_regex(padded, r"^(.)", r"1970-01-01 \1")
        return moments.cast(arrow.timestamp("us")).cast(arrow.int64()).cast(arrow.duration("us"))

    def flags(self, column: Any) -> Any:
        text = self.known(column)
        self._refuse(text, _matches(text, "(?i)^(true|false|1|0)$"), "booleans", lambda _: "")
        return text.cast(arrow.bool_())

    def as_typed(self, column: Any) -> Any:
        return column

    def blank(self, column: Any) -> Any:
        return arrow.nulls(len(column), arrow.float64())

    def look_of(self, column: Any) -> str:
        """The method that reads some text. Mostly numbers or dates must be so throughout."""
        text = self.known(column)
        if _mostly(text, _CLOCK):
            return "clock_times"
        if self._suits_format(text) or (_mostly(text, _ANY_DATE) and not self.are_numbers(column)):
            return "dates"
        return "numbers" if self.looks_numeric(column) else "known"
