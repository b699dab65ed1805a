"""The `Backend` that runs on CPU threads."""

import numpy as np

from gputree.cpu import histogram, leaves, partition, quantize, split, subtree
from gputree.cpu.state import State
from gputree.cpu.workers import Workers
from gputree.engine.fixed_point import histogram_shape, histogram_size
from gputree.engine.records import Entries, Rules
from gputree.table import as_table

HISTOGRAM_BYTES = 64 << 20
MIN_PART_ROWS = 1 << 14
_PARTS_PER_THREAD = 4


class CpuBackend(State):
    def __init__(self, X: np.ndarray, entries: Entries, rules: Rules, workers: Workers) -> None:
        super().__init__(
            X, as_table(X), rules, entries, Entries(*map(np.empty_like, entries)), workers
        )
        self.histogram_bytes = HISTOGRAM_BYTES

    zoom = quantize.zoom
    build_histograms = histogram.build_histograms
    find_cuts = split.find_cuts
    mark = split.mark
    refine = split.refine
    partition = partition.partition
    grow_subtrees = subtree.grow_subtrees
    summarize_leaves = leaves.summarize_leaves

    def quantize(self, n_bins: int, n_slots: int) -> None:
        self.codes = quantize.quantize(self, n_bins)
        self.marks = np.empty(len(self.entries.rows), np.uint8)
        shape = histogram_shape(self.rules, n_bins)
        n_spares = histogram.spare_slots(self.workers.n_threads, histogram_size(self.rules, n_bins))
        self.histograms = np.empty((n_slots + n_spares, *shape), np.int64)

    def part_rows(self, n_entries: int) -> int:
        return max(MIN_PART_ROWS, -(-n_entries // (_PARTS_PER_THREAD * self.workers.n_threads)))
