"""A CSV or Parquet file as Arrow tables, whole or in batches."""

import argparse
import codecs
import csv
import difflib
import io
import itertools
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gputree.cli.folders import BATCH_ROWS, Folder, columns_of
from gputree.extras import optional

arrow: Any = optional("pyarrow", "files")
arrow_csv: Any = optional("pyarrow.csv", "files")
compute: Any = optional("pyarrow.compute", "files")

BLOCK_BYTES = 4 << 20
_HEADER_SEARCH_LINES = 100
_DELIMITERS = ";,\t|"  # a lone column takes the first, and so may have decimal commas


def is_text(column: Any) -> bool:
    return column.type in (
        arrow.string(),
        arrow.large_string(),
        arrow.string_view(),
        arrow.binary(),
    )


def is_number(column: Any) -> bool:
    kinds = arrow.types.is_integer, arrow.types.is_floating, arrow.types.is_decimal
    return any(is_kind(column.type) for is_kind in kinds)


def no_such_column(path: Path, name: str, names: list[str]) -> ValueError:
    by_case = {own.lower(): own for own in names}
    if near := difflib.get_close_matches(name.lower(), by_case, 1):
        return ValueError(f"{path} has no column {name!r}. Did you mean {by_case[near[0]]!r}?")
    listed = ", ".join(map(repr, names[:50])) or "none"
    return ValueError(f"{path} has no column {name!r}. It has: {listed}.")


class Parquet:
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, optional("pyarrow.parquet", "files").ParquetFile(path)
        self.names = columns_of(self._file.schema_arrow)

    def whole(self, _as_text: list[str]) -> Any:
        return self._file.read(self.names)

    def batches(self) -> Iterator[Any]:
        return (
            arrow.table(batch) for batch in self._file.iter_batches(BATCH_ROWS, columns=self.names)
        )

    def place(self, row: int) -> str:
        return f"row {row + 1:,}"


class Text:
    """Its header is the first line that names the most of the `sought` columns."""

    def __init__(self, path: Path, sought: list[str], options: argparse.Namespace) -> None:
        self.path = path
        self._decimal = options.decimal
        self._encoding = codecs.lookup(options.encoding).name
        # Arrow would take 1.234 for a fraction, and 2024-02-01 for the first of February.
        self._infers = not (options.thousands or options.date_format)
        self._are_quotes_checked = False
        if zipfile.is_zipfile(path):
            raise ValueError(f"{path} is a workbook or a zip file. Save its table as CSV.")
        with self._lines() as lines:
            head = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
        if any("\0" in line for line in head[:1]):
            raise ValueError(
                f"{path} is not text in {self._encoding}. Name its own with --encoding."
            )
        rows = [
            (
                index,
                delimiter,
                [
                    name.strip()
                    for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                ],
            )
            for index, line in enumerate(head)
            for delimiter in _DELIMITERS
        ]
        wanted = set(sought)

        def merit(row: tuple[int, str, list[str]]) -> tuple:
            n_found = len(wanted.intersection(row[2]))
            return n_found, len(row[2]) > 1, 0 if n_found else len(row[2])

        self._header, self._delimiter, self.names = max(rows, key=merit, default=(0, ",", []))

    @contextmanager
    def _lines(self) -> Iterator[Any]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        with (
            self._explaining(),
            io.TextIOWrapper(arrow.input_stream(self.path), encoding, newline="") as lines,
        ):
            yield lines

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, arrow.ArrowInvalid, csv.Error, OSError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise ValueError(
                    f"{self.path} is not in {self._encoding}. Name its own with --encoding."
                ) from None
            if "columns, got" in str(error):
                self.place(-1)
            raise ValueError(f"{self.path} cannot be read: {error}") from None

    def _options(self, as_text: list[str]) -> tuple:
        # Columns go by number until they are read, since some may have no name.
        numbers = list(map(str, range(len(self.names))))
        types = {
            number: "string"
            for number, name in zip(numbers, self.names, strict=True)
            if name in as_text
        }
        return (
            arrow_csv.ReadOptions(
                skip_rows=self._header + 1,
                column_names=numbers,
                encoding=self._encoding.removesuffix("-sig"),
                block_size=BLOCK_BYTES,
            ),
            arrow_csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=len(self.names) > 1,  # else they are missing values
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(self._delimiter + " \t") else "skip"
                ),
            ),
            arrow_csv.ConvertOptions(
                column_types=types, decimal_point=self._decimal, true_values=[], false_values=[]
            ),
        )

    def whole(self, as_text: list[str]) -> Any:
        with self._explaining():
            options = self._options(as_text if self._infers else self.names)
            table = arrow_csv.read_csv(self.path, *options).rename_columns(self.names)
            if arrow.binary() in table.schema.types:
                raise UnicodeError
            return self._with_sound_quotes(table)

    def batches(self) -> Iterator[Any]:
        """All as text, since a later batch could belie the types of the first."""
        with self._explaining():
            for batch in arrow_csv.open_csv(self.path, *self._options(self.names)):
                yield self._with_sound_quotes(arrow.table(batch).rename_columns(self.names))

    def _with_sound_quotes(self, table: Any) -> Any:
        """To Arrow, a quote that is never closed makes one cell of the lines after it."""
        texts = [] if self._are_quotes_checked else filter(is_text, table.columns)
        # A search of the cells' bytes, end to end, is far quicker than one of each cell.
        joined = (bytes(chunk.buffers()[-1] or b"") for own in texts for chunk in own.chunks)
        if any(b"\n" in own or b"\r" in own for own in joined):
            with self._lines() as lines:
                rest, n_read = itertools.islice(lines, self._header + 1, None), 0
                reader = csv.reader(rest, delimiter=self._delimiter, strict=True)
                try:
                    for _ in reader:
                        n_read = reader.line_num
                except csv.Error:
                    line = self._header + 2 + n_read
                    raise ValueError(
                        f"In {self.path}, a quote in line {line:,} is not closed."
                    ) from None
            self._are_quotes_checked = True
        return table

    def place(self, row: int) -> str:
        """The line of a row that Arrow read. An earlier line that is ragged is an error."""
        with self._lines() as lines:
            reader = csv.reader(
                itertools.islice(lines, self._header + 1, None), delimiter=self._delimiter
            )
            for cells in reader:
                line = f"line {self._header + 1 + reader.line_num:,}"
                if max(1, len(cells)) == len(self.names):
                    if row == 0:
                        return line
                    row -= 1
                elif "".join(cells).strip():
                    raise ValueError(
                        f"In {self.path}, {line} has {len(cells)} cells, "
                        f"and the header {len(self.names)}."
                    )
        return "a line"


def open_source(
    sought: list[str], others: list[str], options: argparse.Namespace
) -> Folder | Parquet | Text:
    """The file that the options name. It must have the `sought` columns, and may have `others`."""
    path = options.file
    if not (path.is_file() or path.is_dir()):
        raise FileNotFoundError(f"There is no file {path}.")
    is_parquet = path.is_dir() or path.suffix.lower() in (".parquet", ".pq")
    source: Folder | Parquet | Text
    if path.is_dir() or vars(options).get("scheduler"):
        if not is_parquet:
            raise ValueError(f"A cluster reads only Parquet, and {path} is not named so.")
        source = Folder(path, list(dict.fromkeys(vars(options).get("drop", ()))))
    else:
        source = Parquet(path) if is_parquet else Text(path, sought + others, options)
    if is_parquet and options.encoding != "utf-8":
        raise ValueError("--encoding does not apply to a Parquet file.")
    seen = set()
    for name in filter(None, source.names):
        if name in seen:
            raise ValueError(f"{path} has several columns named {name!r}.")
        seen.add(name)
    for name in sought:
        if name not in seen:
            raise no_such_column(path, name, source.names)
    return source
