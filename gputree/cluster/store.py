"""One worker's rows of a table: in memory if they fit beside the fit's own, or else in a file."""

import mmap
import tempfile
import threading
from typing import Any

import numpy as np
import psutil

from gputree.cluster.station import here
from gputree.engine.bins import padded_width
from gputree.engine.table import Frame, Stack

MEMORY_SHARE = 0.7  # of a worker's limit, above which Dask starts to spill
_ROW_BYTES = 120  # about what a fit keeps for each row, besides two copies of its codes
_LEAST_ROW_BYTES = 32  # and the least, besides one copy


class SpilledFrame(Frame):
    """Mapped pages count towards a worker's limit, so readers `release` them as they go."""

    is_spilled = True

    def __init__(self, file: Any, offsets: list[int], dtypes: list[np.dtype], n_rows: int) -> None:
        self._pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        super().__init__(
            [
                np.frombuffer(self._pages, dtype, n_rows, offset)
                for dtype, offset in zip(dtypes, offsets, strict=True)
            ]
        )

    def release(self) -> None:
        if hasattr(mmap, "MADV_DONTNEED"):  # Windows trims a process's pages itself
            self._pages.madvise(mmap.MADV_DONTNEED)


def _columns_of(table: Any) -> Any:
    return table.columns if isinstance(table, Frame) else table.T


class StackStore:
    """It shares the memory of chunks that are floats in C order."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype, self._parts = dtype, dict[int, np.ndarray]()

    def put(self, start: int, rows: Any) -> None:
        matrix = np.column_stack(rows.columns) if isinstance(rows, Frame) else rows
        self._parts[start] = np.require(matrix, self._dtype, ["C", "ALIGNED"])

    def table(self) -> Stack:
        return Stack([self._parts[start] for start in sorted(self._parts)])


class FrameStore:
    def __init__(self, n_rows: int, dtypes: list[np.dtype]) -> None:
        self._columns = [np.empty(n_rows, dtype) for dtype in dtypes]

    def put(self, start: int, rows: Any) -> None:
        for ours, theirs in zip(self._columns, _columns_of(rows), strict=True):
            ours[start : start + len(theirs)] = theirs

    def table(self) -> Frame:
        return Frame(self._columns)


class FileStore:
    """Column after column. The file has no name, so it ends with its last reader or its process."""

    def __init__(self, n_rows: int, dtypes: list[np.dtype]) -> None:
        self._n_rows, self._dtypes, self._lock = n_rows, dtypes, threading.Lock()
        lengths = [padded_width(n_rows * dtype.itemsize) for dtype in dtypes]
        self._offsets = np.cumsum([0, *lengths[:-1]]).tolist()
        self._file = tempfile.TemporaryFile(dir=here().folder)  # noqa: SIM115

    def put(self, start: int, rows: Any) -> None:
        for column, dtype, offset in zip(
            _columns_of(rows), self._dtypes, self._offsets, strict=True
        ):
            values = np.ascontiguousarray(column, dtype)
            with self._lock:
                self._file.seek(offset + start * dtype.itemsize)
                self._file.write(values.data)

    def table(self) -> Frame:
        with self._file:
            self._file.flush()
            return SpilledFrame(self._file, self._offsets, self._dtypes, self._n_rows)


def store_for(n_rows: int, dtypes: list[np.dtype], is_matrix: bool) -> Any:
    limit, width = here().memory_limit or np.inf, padded_width(len(dtypes))
    if (least := n_rows * (width + _LEAST_ROW_BYTES)) > limit:
        raise MemoryError(
            f"A worker's {n_rows:,} rows need over {least / 1e9:.1f} GB even as bin codes, and its "
            f"memory limit is {limit / 1e9:.1f} GB. Add workers, or raise the limit."
        )
    values = n_rows * sum(dtype.itemsize for dtype in dtypes)
    # The partitions that Dask has in memory make way for the table, or become it.
    in_use = psutil.Process().memory_info().rss - min(values, here().managed_bytes())
    if in_use + values + n_rows * (2 * width + _ROW_BYTES) > MEMORY_SHARE * limit:
        return FileStore(n_rows, dtypes)
    return StackStore(dtypes[0]) if is_matrix else FrameStore(n_rows, dtypes)
