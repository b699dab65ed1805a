"""The `Booster` that runs on a GPU. A batch of splits is five launches and one wait."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.boosting.backend import padded_edges, refuse_overflow
from gputree.boosting.batches import Books
from gputree.engine.bins import padded_width
from gputree.engine.boost.losses import SLOPE_STEPS, units_for
from gputree.engine.boost.records import N_CODES, Grown, Interactions, Rules, Sample, most_leaves
from gputree.engine.records import NONE, Array
from gputree.kernels import quantize
from gputree.kernels.boost import rows, slopes
from gputree.kernels.boost.histogram import build_histograms
from gputree.kernels.boost.split import find_cuts
from gputree.kernels.runtime import Buffer, as_argument, cupy, free_bytes, upload, upload_table

HISTOGRAM_BYTES = 2 << 30


class CudaBooster:
    def __init__(self, tables: Sequence[Any]) -> None:
        self._tables = tables

    def quantize(self, rows: np.ndarray, n_categories: np.ndarray, n_bins: int) -> np.ndarray:
        sizes, width = [table.shape[0] for table in self._tables], padded_width(len(n_categories))
        self._codes, first = Buffer((sum(sizes), width), np.uint8), 0
        for X, size in zip(self._tables, sizes, strict=True):
            table = upload_table(X)
            if not first:
                sampled = upload(rows.astype(np.int32)).view
                edges = padded_edges(
                    quantize.find_edges(table, sampled, n_categories, n_bins, True)[0].get(),
                    n_categories,
                )
            own = self._codes.bytes[first * width : (first + size) * width]
            quantize.encode(table, upload(edges), Buffer((size, width), np.uint8, own))
            first += size
        self._words = quantize.words_of(self._codes)
        return edges

    def start(
        self, rules: Rules, limits: Interactions, features: np.ndarray, sample: Sample
    ) -> None:
        self._rules, self._limits, self._sample = rules, limits, as_argument(sample)
        self._features, self._described = features, upload(features)
        n_labels, n_rows = sample.raws.shape
        self._units = [(1.0, 1.0)] * n_labels
        self._slopes, self._rows = Buffer(n_rows, np.int64).view, cupy.empty((2, n_rows), np.int32)
        self._drawn: Array = None
        shape = len(features), 3, N_CODES
        n_leaves = most_leaves(rules, n_rows)
        affordable = min(HISTOGRAM_BYTES, free_bytes() // 4) // (8 * len(features) * 3 * N_CODES)
        n_slots = max(2, min(4 * n_leaves, affordable))
        self._histograms, self._batch_size = (
            Buffer((n_slots, *shape), np.int64),
            max(1, n_slots // 4),
        )

    def normalize(self) -> None:
        n_rows = len(self._slopes)
        slopes.normalize.for_each(n_rows, self._sample, Buffer(n_rows, np.float64))

    def sum_losses(self, factor: float, limit: float) -> tuple[int, int, int]:
        return slopes.sum_losses(self._rules, self._sample, factor, limit)

    def grow_round(self, seed: int) -> list[Grown]:
        if self._drawn is None or self._rules.subsample < 1:
            self._drawn = rows.drawn_rows(self._rules, self._sample, seed)
        trees = []
        for label in range(len(self._units)):
            trees.append(self._grow_tree(label, seed))
            rows.reach_leaves(self._rules, self._sample, self._codes, trees[-1], label, seed)
        return trees

    def _fill_slopes(self, label: int) -> tuple[float, float]:
        """Returns their units. The last tree's are a guess, which is nearly always right."""
        while True:
            factors = [SLOPE_STEPS / unit for unit in self._units[label]]
            units = units_for(
                self._rules,
                *slopes.fill_slopes(self._rules, self._sample, label, factors, self._slopes),
            )
            units = float(units[0]), float(units[1])
            refuse_overflow(*units)
            if units == self._units[label]:
                return units
            self._units[label] = units

    def _grow_tree(self, label: int, seed: int) -> Grown:
        books = Books(self._rules, self._limits, self._features, self._fill_slopes(label))
        if not len(self._drawn):
            books.plant(np.zeros(3, np.int64), seed, label)
            return books.finished()
        self._rows[0, : len(self._drawn)], books.nodes["size"] = self._drawn, len(self._drawn)
        self._build(books.nodes, np.array([NONE]))
        bins = self._histograms.bytes[: 8 * 3 * N_CODES].get().view(np.int64).reshape(3, N_CODES)
        books.plant(bins[:, self._features["n_codes"][0]].copy(), seed, label)
        books.nodes["slot"], self._free = 0, list(range(1, self._histograms.shape[0]))
        self._search(books, np.zeros(1, np.int64))
        while len(numbers := books.wanted()[: self._batch_size]):
            self._split(books, numbers)
        return books.finished()

    def _build(self, nodes: np.ndarray, sibling_slots: np.ndarray) -> None:
        fixed = self._words, self._described, self._slopes, self._rows
        build_histograms(*fixed, nodes, sibling_slots, self._histograms)

    def _split(self, books: Books, numbers: np.ndarray) -> None:
        children = books.split(numbers)
        nodes, slots = books.nodes, books.nodes["slot"]
        children = np.take_along_axis(children, np.argsort(nodes["size"][children], axis=1), axis=1)
        goes_on = books.allowed(children[:, 1].copy()).any(axis=1)
        ended = slots[numbers[~goes_on]]
        self._free += ended[ended != NONE].tolist()
        numbers, (smaller, larger) = numbers[goes_on], children[goes_on].T
        if not len(numbers):
            return
        rows.partition(self._codes, self._rows, nodes[numbers], books.cuts[numbers])
        inherited = slots[larger] = slots[numbers]
        counted = np.append(smaller, larger[inherited == NONE])
        slots[counted] = [self._free.pop() for _ in counted]
        self._build(
            nodes[counted], np.append(inherited, np.full(len(counted) - len(numbers), NONE))
        )
        self._search(books, np.append(smaller, larger))

    def _search(self, books: Books, numbers: np.ndarray) -> None:
        """A node keeps its slot if it has a split, and the next batch would still fit."""
        fixed = self._rules, books.scale, self._described, self._histograms
        cuts = books.cuts[numbers] = find_cuts(*fixed, books.nodes[numbers], books.allowed(numbers))
        order = np.argsort(cuts["gain"], kind="stable")
        n_released = max(
            np.count_nonzero(cuts["gain"] == 0), 2 * self._batch_size - len(self._free)
        )
        released = numbers[order[:n_released]]
        self._free += books.nodes["slot"][released].tolist()
        books.nodes["slot"][released] = NONE
