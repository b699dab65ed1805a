"""The `Booster` that runs on a GPU. A batch of splits is five launches and one wait."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.booster.batched import BatchedBooster
from gputree.booster.books import Books
from gputree.booster.seam import padded_edges
from gputree.engine.bins import padded_width
from gputree.engine.boost.losses import SLOPE_STEPS
from gputree.engine.boost.records import N_CODES, Grown, Interactions, Rules, Sample
from gputree.engine.records import NONE
from gputree.engine.table import Table
from gputree.kernels import quantize
from gputree.kernels.boost import rows, slopes
from gputree.kernels.boost.histogram import build_histograms
from gputree.kernels.boost.split import find_cuts
from gputree.kernels.memory import Buffer, upload, zeros
from gputree.kernels.runtime import cupy, free_bytes
from gputree.kernels.table import upload_table

HISTOGRAM_BYTES = 2 << 30


class CudaBooster(BatchedBooster):
    def __init__(self, tables: Sequence[Any]) -> None:
        self._tables = tables

    def quantize(self, rows: np.ndarray, n_categories: np.ndarray, n_bins: int) -> np.ndarray:
        table, sampled = upload_table(self._tables[0]), upload(rows.astype(np.int32))
        edges = quantize.find_edges(table, sampled, n_categories, n_bins, True)[0].get()
        edges = padded_edges(edges, n_categories)
        self.encode(edges, table)
        return edges

    def encode(self, edges: np.ndarray, uploaded: Table | None = None) -> None:
        sizes, width = [table.shape[0] for table in self._tables], padded_width(len(edges))
        self._codes, first = Buffer((sum(sizes), width), np.uint8), 0
        for X, size in zip(self._tables, sizes, strict=True):
            table = upload_table(X) if first or uploaded is None else uploaded
            own = self._codes.bytes[first * width : (first + size) * width]
            quantize.encode(table, upload(edges), Buffer((size, width), np.uint8, own))
            first += size
        self._words = quantize.words_of(self._codes)
        # Parting a node reads one feature, and would fetch whole rows for it.
        self._columns = self._codes.bytes.reshape(-1, width)[:, : len(edges)].T.copy()

    def start(
        self, rules: Rules, limits: Interactions, features: np.ndarray, sample: Sample
    ) -> None:
        self._take_rows(rules, features, sample)
        budget = min(HISTOGRAM_BYTES, free_bytes() // 4)
        shape = self._open_books(rules, limits, features, sample.raws.shape, budget)
        self._histograms = zeros(shape, np.int64)

    def _take_rows(self, rules: Rules, features: np.ndarray, sample: Sample) -> None:
        self._rules, self._sample, self._described = rules, sample, upload(features)
        n_rows = len(sample.targets)
        self._slopes, self._rows = Buffer(n_rows, np.int64), cupy.empty((2, n_rows), np.int32)
        self._drawn_by: int | None = None

    def normalize(self) -> None:
        n_rows = len(self._slopes)
        slopes.normalize.for_each(n_rows, self._sample, Buffer(n_rows, np.float64))

    def sum_losses(self, factor: float, limit: float) -> tuple[int, int, int]:
        return slopes.sum_losses(self._rules, self._sample, factor, limit)

    def find_slopes(self, label: int, units: tuple[float, float]) -> list[int]:
        factors = [SLOPE_STEPS / unit for unit in units]
        return slopes.fill_slopes(self._rules, self._sample, label, factors, self._slopes)

    def _draw_rows(self, seed: int) -> int:
        """Returns how many the root has."""
        if self._drawn_by is None or (self._rules.subsample < 1 and seed != self._drawn_by):
            self._drawn, self._drawn_by = rows.drawn_rows(self._rules, self._sample, seed), seed
        self._rows[0, : len(self._drawn)] = self._drawn
        return len(self._drawn)

    def _count_root(self, books: Books, seed: int) -> np.ndarray:
        books.nodes["size"] = self._draw_rows(seed)
        if not len(self._drawn):
            return np.zeros((3, N_CODES), np.int64)
        self._build(books, np.zeros(1, np.int64), np.array([NONE]))
        return self._histograms.bytes[: 8 * 3 * N_CODES].get().view(np.int64).reshape(3, N_CODES)

    def _partition(self, books: Books, numbers: np.ndarray) -> None:
        rows.partition(
            self._columns, self._rows, books.nodes.take(numbers), books.cuts.take(numbers)
        )

    def _build(self, books: Books, numbers: np.ndarray, sibling_slots: np.ndarray) -> None:
        self._count(books.nodes.take(numbers), sibling_slots, self._histograms)

    def _count(self, nodes: np.ndarray, sibling_slots: np.ndarray, histograms: Buffer) -> None:
        fixed = self._words, self._described, self._slopes, self._rows
        build_histograms(*fixed, nodes, sibling_slots, histograms)

    def _find_cuts(self, books: Books, numbers: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        fixed = self._rules, books.scale, self._described, self._histograms
        return find_cuts(*fixed, books.nodes.take(numbers), allowed)

    def reach_leaves(self, tree: Grown, label: int, seed: int) -> None:
        rows.reach_leaves(self._rules, self._sample, self._codes, tree, label, seed)
