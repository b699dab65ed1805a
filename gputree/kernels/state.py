"""What the GPU's stages share during one fit. Tuples of arrays are ready kernel arguments."""

from dataclasses import dataclass, field

import numpy as np

from gputree.engine.records import Entries, Rules
from gputree.engine.table import Table
from gputree.kernels.memory import Buffer, upload

MIN_PART_ROWS = 2048
_WANTED_PARTS = 1024


@dataclass
class State:
    n_rows: int
    table: Table
    n_teams: int = 1  # the threads that grow batches of trees at once, and share the memory
    # One batch of trees'.
    rules: Rules = field(init=False)
    n_categories: np.ndarray = field(init=False)  # [feature], on the host
    entries: Entries = field(init=False)
    spare: Entries = field(init=False)  # as long as `entries`
    # Only large tables have these.
    codes: Buffer = field(init=False)  # [tree, row, feature]
    words: Buffer = field(init=False)  # the same memory, eight bytes at a time
    borders: Buffer = field(init=False)  # [feature, bin]: see `bins.finish_edges`
    marks: Buffer = field(init=False)  # [entry]
    histograms: Buffer = field(init=False)  # [slot, feature, bin, channel]
    _latest: dict[np.dtype, tuple[tuple, Buffer]] = field(init=False, default_factory=dict)

    def part_rows(self, n_entries: int) -> int:
        return max(MIN_PART_ROWS, n_entries // _WANTED_PARTS)

    def send(self, records: np.ndarray) -> Buffer:
        """Upload records that kernels only read. Stages in a row often get the same ones."""
        content, latest = (records.shape, records.tobytes()), self._latest.get(records.dtype)
        if latest is None or latest[0] != content:
            latest = self._latest[records.dtype] = content, upload(records)
        return latest[1]
