"""The loop of a booster whose host keeps the books, and has many nodes split at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gputree.booster.books import SLOTS_PER_BATCHED_NODE, Books
from gputree.booster.seam import refuse_overflow
from gputree.engine.boost.losses import units_for
from gputree.engine.boost.records import N_CODES, Grown, Interactions, Rules, most_leaves


class BatchedBooster(ABC):
    def _open_books(
        self,
        rules: Rules,
        limits: Interactions,
        features: np.ndarray,
        shape: tuple[int, ...],
        histogram_bytes: int,
    ) -> tuple[int, ...]:
        """`shape` is the labels and the rows. Returns that of the histograms that it will use."""
        self._rules, self._features = rules, features
        self._units = [(1.0, 1.0)] * shape[0]
        affordable = histogram_bytes // (8 * len(features) * 3 * N_CODES)
        n_slots = max(2, min(SLOTS_PER_BATCHED_NODE * most_leaves(rules, shape[1]), affordable))
        self._books = Books(rules, limits, features, n_slots)
        return n_slots, len(features), 3, N_CODES

    @abstractmethod
    def find_slopes(self, label: int, units: tuple[float, float]) -> Sequence[int]:
        """See `Share`."""

    @abstractmethod
    def _count_root(self, books: Books, seed: int) -> np.ndarray:
        """Draw the rows, and count them into slot 0. Returns the first feature's bins."""

    @abstractmethod
    def _partition(self, books: Books, numbers: np.ndarray) -> None:
        """Send these nodes' rows to their children."""

    @abstractmethod
    def _build(self, books: Books, numbers: np.ndarray, sibling_slots: np.ndarray) -> None:
        """A sibling's slot holds the parent's histogram before, and the sibling's after."""

    @abstractmethod
    def _find_cuts(self, books: Books, numbers: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Each node's best CUT."""

    @abstractmethod
    def reach_leaves(self, tree: Grown, label: int, seed: int) -> None:
        """See `Share`."""

    def grow_round(self, seed: int) -> list[Grown]:
        trees = []
        for label in range(len(self._units)):
            trees.append(self._grow_tree(label, seed))
            self.reach_leaves(trees[-1], label, seed)
        return trees

    def _fill_slopes(self, label: int) -> tuple[float, float]:
        """Returns their units. The last tree's are a guess, which is nearly always right."""
        while True:
            units = units_for(self._rules, *self.find_slopes(label, self._units[label]))
            units = float(units[0]), float(units[1])
            refuse_overflow(*units)
            if units == self._units[label]:
                return units
            self._units[label] = units

    def _grow_tree(self, label: int, seed: int) -> Grown:
        books, searched = self._books, np.zeros(1, np.int64)
        books.open(self._fill_slopes(label))
        bins = self._count_root(books, seed)
        allowed = books.plant(bins[:, self._features["n_codes"][0]].copy(), seed, label)
        while books.nodes["size"][0] and (
            batch := books.advance(searched, self._find_cuts(books, searched, allowed))
        ):
            self._partition(books, batch.parted)
            self._build(books, batch.counted, batch.sibling_slots)
            searched, allowed = batch.searched, batch.allowed
        return books.finished()
