"""What the CPU's stages share during one fit."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputree.engine.records import Entries, Rules
from gputree.engine.table import Table
from gputree.workers import Workers

MIN_PART_ROWS = 1 << 14
_PARTS_PER_THREAD = 4


@dataclass
class State:
    X: Any
    table: Table
    workers: Workers
    # One batch of trees'.
    rules: Rules = field(init=False)
    n_categories: np.ndarray = field(init=False)  # [feature]
    entries: Entries = field(init=False)
    spare: Entries = field(init=False)  # as long as `entries`
    # Only large tables have these.
    codes: np.ndarray = field(init=False)  # [tree, row, feature]
    borders: np.ndarray = field(init=False)  # [feature, bin]: see `bins.finish_edges`
    marks: np.ndarray = field(init=False)  # [entry]
    histograms: np.ndarray = field(init=False)  # [slot, feature, bin, channel]
    spare_tallies: list[np.ndarray] = field(init=False, default_factory=list)  # one a thread
    kept: dict[str, np.ndarray] = field(init=False, default_factory=dict)

    def reused(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """The memory that last had this name, if it fits: fresh pages cost more than a stage."""
        size = math.prod(shape)
        if name not in self.kept:
            self.kept[name] = np.empty(size, dtype)
        elif len(self.kept[name]) < size:
            self.kept[name] = np.empty(2 * size, dtype)
        return self.kept[name][:size].reshape(shape)

    def part_rows(self, n_entries: int) -> int:
        return max(MIN_PART_ROWS, -(-n_entries // (_PARTS_PER_THREAD * self.workers.n_threads)))
