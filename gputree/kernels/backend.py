"""The `Backend` that runs on a GPU. Each call is a few launches, however many nodes it has."""

import numpy as np

from gputree.engine.fixed_point import histogram_shape
from gputree.engine.records import Array, Entries, Rules
from gputree.kernels import histogram, leaves, partition, quantize, split, subtree
from gputree.kernels.runtime import Buffer, as_argument, cupy, free_bytes, upload_table
from gputree.kernels.state import State

HISTOGRAM_BYTES = 4 << 30
MIN_PART_ROWS = 2048
_WANTED_PARTS = 1024


class CudaBackend(State):
    def __init__(self, X: Array, entries: Entries, rules: Rules) -> None:
        spare = Entries(*map(cupy.empty_like, entries))
        super().__init__(len(X), upload_table(X), rules, as_argument(entries), as_argument(spare))
        self.histogram_bytes = min(HISTOGRAM_BYTES, free_bytes() // 8)

    zoom = quantize.zoom
    build_histograms = histogram.build_histograms
    find_cuts = split.find_cuts
    mark = split.mark
    refine = split.refine
    partition = partition.partition
    grow_subtrees = subtree.grow_subtrees
    summarize_leaves = leaves.summarize_leaves

    def quantize(self, n_bins: int, n_slots: int) -> None:
        self.codes, self.words = quantize.quantize(self, n_bins)
        self.marks = Buffer(len(self.entries.rows), np.uint8)
        self.histograms = Buffer((n_slots, *histogram_shape(self.rules, n_bins)), np.int64)

    def part_rows(self, n_entries: int) -> int:
        return max(MIN_PART_ROWS, n_entries // _WANTED_PARTS)
