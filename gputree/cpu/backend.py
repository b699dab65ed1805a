"""The `Backend` that runs on CPU threads."""

from typing import Any

import numpy as np

from gputree.cpu import histogram, leaves, partition, quantize, split, subtree, tally
from gputree.cpu.state import State
from gputree.cpu.workers import Workers
from gputree.engine.fixed_point import histogram_shape, histogram_size
from gputree.engine.records import Entries, Rules, category_counts
from gputree.table import as_table

HISTOGRAM_BYTES = 64 << 20


class CpuBackend(State):
    is_exact = False

    def __init__(self, X: Any, n_trees: int, workers: Workers) -> None:
        super().__init__(X, as_table(X), workers)
        self.histogram_bytes = HISTOGRAM_BYTES
        self._n_trees = n_trees
        self._first_codes: np.ndarray | None = None

    zoom = quantize.zoom
    build_histograms = histogram.build_histograms
    find_cuts = split.find_cuts
    read_histograms = tally.read_histograms
    tally = tally.tally
    mark = split.mark
    refine = split.refine
    partition = partition.partition
    grow_subtrees = subtree.grow_subtrees

    def start(self, entries: Entries, rules: Rules) -> None:
        self.rules, self.n_categories = rules, category_counts(rules)
        self.entries, self.spare = entries, Entries(*map(np.empty_like, entries))

    def quantize(self, n_bins: int, n_slots: int) -> None:
        if self._first_codes is None:
            self._first_codes = quantize.quantize(self, n_bins)
        # Zooming rewrites a tree's codes.
        self.codes = self._first_codes.copy() if self._n_trees > 1 else self._first_codes
        self.marks = np.empty(len(self.entries.rows), np.uint8)
        shape = histogram_shape(self.rules, n_bins)
        n_spares = histogram.spare_slots(self.workers.n_threads, histogram_size(self.rules, n_bins))
        self.histograms = np.empty((n_slots + n_spares, *shape), np.int64)

    def summarize_leaves(self, borders: np.ndarray) -> np.ndarray:
        return leaves.summarize_leaves(self.rules, self.entries, borders, self.workers)

    def host_entries(self) -> Entries:
        return self.entries
