"""The `Backend` that runs on CPU threads."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gputree.backend import tree_bytes
from gputree.cpu import classic, histogram, leaves, partition, quantize, solo, split, subtree, tally
from gputree.cpu.state import State
from gputree.engine.fixed_point import count_sums, histogram_shape, histogram_size
from gputree.engine.records import Entries, Rules, category_counts
from gputree.engine.table import Picked, as_table
from gputree.workers import Workers

HISTOGRAM_BYTES = 64 << 20
BATCH_ENTRIES = 1 << 17  # more trees at once cost less Python, and more cache misses
_BATCH_CODES = 1 << 25
_PRESORTED_BYTES = 40  # per value
# Each batch in progress has its own codes and entries. Beyond this, threads share batches.
CONCURRENT_BYTES = 4 << 30
_BATCHES_PER_TEAM = 4


class CpuBackend(State):
    is_exact, whole_rows, solo_rows = False, 0, 0

    def __init__(self, X: Any, n_trees: int, workers: Workers) -> None:
        super().__init__(X, as_table(X), workers)
        self.histogram_bytes = HISTOGRAM_BYTES
        self._n_trees = n_trees
        self._whole_table = self.table
        self._first_codes: np.ndarray | None = None
        self._picked_codes: np.ndarray | None = None

    def plan_teams(self, n_trees: int, n_entries: int, n_threads: int) -> tuple[int, int]:
        n_teams = max(1, min(n_threads, n_trees, CONCURRENT_BYTES // self._batch_bytes()))
        even_share = math.ceil(n_trees / (n_teams * _BATCHES_PER_TEAM))
        return n_teams, min(self.batch_size(n_entries), even_share)

    @contextlib.contextmanager
    def fork(self, _team: int, workers: Workers) -> Iterator["CpuBackend"]:
        forked = copy.copy(self)
        forked.workers, forked.spare_tallies, forked.kept = workers, [], {}
        yield forked

    zoom = quantize.zoom
    build_histograms = histogram.build_histograms
    find_cuts = split.find_cuts
    read_histograms = tally.read_histograms
    tally = tally.tally
    mark = split.mark
    refine = split.refine
    count_rights = partition.count_rights
    partition = partition.partition
    grow_subtrees = subtree.grow_subtrees
    split_solo = solo.split_solo
    rate_cuts = classic.rate_cuts
    grow_branches = classic.grow_branches
    recode = quantize.recode
    read_windows = split.read_windows

    def start(self, entries: Entries, rules: Rules) -> None:
        self.rules, self.n_categories = rules, category_counts(rules)
        self.entries, self.table, self._picked_codes = entries, self._whole_table, None
        self.spare = Entries(
            *(self.reused(name, own.shape, own.dtype) for name, own in entries._asdict().items())
        )

    def start_on(
        self, entries: Entries, rules: Rules, rows: np.ndarray, codes: Any, sources: np.ndarray
    ) -> None:
        self.start(entries, rules)
        self.table = Picked(self.table, rows, self.table.is_double)
        self._picked_codes = None if codes is None else codes.take(sources, axis=0)

    def current_codes(self) -> np.ndarray:
        return self.codes[0]

    def quantize(self, n_bins: int) -> None:
        if self._first_codes is None:
            self._first_codes = quantize.quantize(self, n_bins)

    def take_edges(self, edges: np.ndarray, borders: np.ndarray) -> None:
        self.take_codes(quantize.encode(self, edges), borders)

    def take_codes(self, codes: np.ndarray, borders: np.ndarray) -> None:
        self._first_codes, self.borders = codes, borders

    def read_codes(self, rows: np.ndarray) -> np.ndarray:
        return self.codes[0].take(rows, axis=0)

    def reserve(self, n_trees: int, n_slots: int) -> None:
        assert self._first_codes is not None
        self.codes = first = self._first_codes[None]
        if self._picked_codes is not None:
            self.codes = self._picked_codes[None]
        elif self._n_trees > 1:  # zooming rewrites a tree's codes
            self.codes = self.reused("codes", (n_trees, *first.shape[1:]), first.dtype)
            self.codes[:] = first
        self.marks = self.reused("marks", self.entries.rows.shape, np.uint8)
        n_bins = self.borders.shape[1] - 1
        shape = histogram_shape(self.rules, n_bins)
        n_spares = histogram.spare_slots(self.workers.n_threads, histogram_size(self.rules, n_bins))
        self.histograms = self.reused("histograms", (n_slots + n_spares, *shape), np.int64)
        self.solo_rows = solo.solo_rows(self)

    def batch_size(self, n_entries: int) -> int:
        load = n_entries * max(1, count_sums(self.rules) // 4)  # leaves hold a value per class
        fitting = min(BATCH_ENTRIES // load, _BATCH_CODES // math.prod(self.X.shape))
        return 1 if self.is_exact else max(1, fitting)

    def _batch_bytes(self) -> int:
        """Roughly, for a batch of one tree."""
        (n_rows, n_features), n_values = (
            self.X.shape,
            getattr(self.X, "nnz", math.prod(self.X.shape)),
        )
        features = _PRESORTED_BYTES * n_values if self.is_exact else n_rows * n_features
        return features + n_rows * tree_bytes(self.rules)

    def summarize_leaves(self, borders: np.ndarray) -> np.ndarray:
        return leaves.summarize_leaves(
            self.rules, self.entries, borders[:-1], borders[1:], self.workers
        )

    def host_entries(self) -> Entries:
        return self.entries
