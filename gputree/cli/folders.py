"""A folder of Parquet files as one table. Folders named `column=value` give it more columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from gputree.extras import optional

arrow: Any = optional("pyarrow", "files")

PART_BYTES = 64 << 20
BATCH_ROWS = 1 << 16


@dataclass
class Part:
    """Some row groups of one file."""

    fragment: Any
    first_row: int  # in that file

    def place(self, row: int) -> str:
        return f"row {self.first_row + row + 1:,} of {self.fragment.path}"


def _in_natural_order(fragment: Any) -> list[Any]:
    """So that part.2 comes before part.10, as it was written."""
    runs = re.split(r"([0-9]+)", fragment.path)
    return [int(run) if turn % 2 else run for turn, run in enumerate(runs)]


class Folder:
    def __init__(self, path: Path, dropped: Sequence[str]) -> None:
        self.path, datasets = path, optional("pyarrow.dataset", "files")
        by_name = "hive" if path.is_dir() else None
        try:
            found = datasets.dataset(path.resolve(), format="parquet", partitioning=by_name)
            self._files = sorted(found.get_fragments(), key=_in_natural_order)
            schemas = [file.physical_schema for file in self._files]
        except arrow.ArrowInvalid as error:
            raise ValueError(f"{path} must hold only whole Parquet files. {error}") from None
        if not self._files:
            raise FileNotFoundError(f"There are no Parquet files in {path}.")
        by_folder = [field for field in found.schema if field.name not in schemas[0].names]
        self.schema = arrow.schema([*_fields_of(schemas[0], dropped), *by_folder])
        for file, schema in zip(self._files, schemas, strict=True):
            self._admit(file, arrow.schema([*_fields_of(schema, dropped), *by_folder]))
        self._read, every = columns_of(self.schema), {name for own in schemas for name in own.names}
        self.names = self._read + [name for name in dropped if name in every - {*self._read}]

    def _admit(self, file: Any, schema: Any) -> None:
        if odd := sorted({*columns_of(schema)} ^ {*columns_of(self.schema)}):
            raise ValueError(
                f"Only one of {self._files[0].path} and {file.path} has the column {odd[0]!r}."
            )
        try:
            self.schema = arrow.unify_schemas([self.schema, schema], promote_options="permissive")
        except arrow.ArrowTypeError as error:
            raise ValueError(f"{file.path} differs from the files before it. {error}") from None

    def whole(self, _as_text: list[str]) -> Any:
        return arrow.concat_tables(file.to_table(self.schema, self._read) for file in self._files)

    def batches(self) -> Iterator[Any]:
        for file in self._files:
            yield from map(
                arrow.table, file.to_batches(self.schema, self._read, batch_size=BATCH_ROWS)
            )

    def place(self, row: int) -> str:
        for file in self._files:
            if row < file.metadata.num_rows:
                break
            row -= file.metadata.num_rows
        return Part(file, 0).place(row)

    def parts(self) -> Iterator[tuple[Part, int]]:
        """Each with its number of rows."""
        for file in self._files:
            first, size, labelled = 0, 0, []
            for group in file.row_groups:
                labelled.append((size // PART_BYTES, group))
                size += max(group.total_byte_size, 4 * group.num_rows * len(self._read))
            for _, pairs in groupby(labelled, lambda pair: pair[0]):
                groups = [group for _, group in pairs]
                if n_rows := sum(group.num_rows for group in groups):
                    yield (
                        Part(file.subset(row_group_ids=[group.id for group in groups]), first),
                        n_rows,
                    )
                first += n_rows


def _fields_of(schema: Any, dropped: Sequence[str]) -> list[Any]:
    return [field for field in schema if field.name not in dropped]


def columns_of(schema: Any) -> list[str]:
    """Without the index that pandas or Dask wrote."""
    return [
        name
        for name in schema.names
        if not name.startswith(("__index_level_", "__null_dask_index__"))
    ]
