"""The `Backend` that runs on a GPU. Each call is a few launches, however many nodes it has."""

from typing import Any

import numpy as np

from gputree.engine.fixed_point import histogram_shape
from gputree.engine.records import Entries, Rules, category_counts
from gputree.kernels import histogram, leaves, partition, quantize, split, subtree, tally
from gputree.kernels.runtime import Buffer, as_argument, cupy, free_bytes, upload_all, upload_table
from gputree.kernels.state import State

HISTOGRAM_BYTES = 4 << 30


class CudaBackend(State):
    is_exact = False

    def __init__(self, X: Any, n_trees: int) -> None:
        super().__init__(X.shape[0], upload_table(X))
        self.histogram_bytes = min(HISTOGRAM_BYTES, free_bytes() // 8)
        self._n_trees = n_trees
        self._first_codes: Buffer | None = None

    zoom = quantize.zoom
    build_histograms = histogram.build_histograms
    find_cuts = split.find_cuts
    read_histograms = tally.read_histograms
    tally = tally.tally
    mark = split.mark
    refine = split.refine
    partition = partition.partition
    grow_subtrees = subtree.grow_subtrees
    summarize_leaves = leaves.summarize_leaves

    def start(self, entries: Entries, rules: Rules) -> None:
        self.rules, self.n_categories = upload_all(rules), category_counts(rules)
        self._entries, self.entries = entries, as_argument(entries)
        self.spare = as_argument(Entries(*map(cupy.empty_like, entries)))

    def quantize(self, n_bins: int, n_slots: int) -> None:
        if self._first_codes is None:
            self._first_codes = quantize.quantize(self, n_bins)
        self.codes = first = self._first_codes
        if self._n_trees > 1:  # zooming rewrites a tree's codes
            self.codes = Buffer(first.shape, first.dtype, first.bytes.copy())
        self.words = quantize.words_of(self.codes)
        self.marks = Buffer(len(self.entries.rows), np.uint8)
        self.histograms = Buffer((n_slots, *histogram_shape(self.rules, n_bins)), np.int64)

    def host_entries(self) -> Entries:
        return Entries(*(array.get() for array in self._entries))
