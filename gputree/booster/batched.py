"""The loop of a booster whose host keeps the books, and has many nodes split at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gputree.booster.books import Books
from gputree.booster.seam import refuse_overflow
from gputree.engine.boost.losses import units_for
from gputree.engine.boost.records import N_CODES, Grown, Interactions, Rules, most_leaves
from gputree.engine.records import NONE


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
        self._rules, self._limits, self._features = rules, limits, features
        self._units = [(1.0, 1.0)] * shape[0]
        affordable = histogram_bytes // (8 * len(features) * 3 * N_CODES)
        self._n_slots = max(2, min(4 * most_leaves(rules, shape[1]), affordable))
        self._batch_size = max(1, self._n_slots // 4)
        return self._n_slots, len(features), 3, N_CODES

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
    def _find_cuts(self, books: Books, numbers: np.ndarray) -> np.ndarray:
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
        books = Books(self._rules, self._limits, self._features, self._fill_slopes(label))
        bins = self._count_root(books, seed)
        books.plant(bins[:, self._features["n_codes"][0]].copy(), seed, label)
        if books.nodes["size"][0]:
            books.nodes["slot"], self._free = 0, list(range(1, self._n_slots))
            self._search(books, np.zeros(1, np.int64))
        while len(numbers := books.wanted()[: self._batch_size]):
            self._split(books, numbers)
        return books.finished()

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
        self._partition(books, numbers)
        inherited = slots[larger] = slots[numbers]
        counted = np.append(smaller, larger[inherited == NONE])
        slots[counted] = [self._free.pop() for _ in counted]
        self._build(
            books, counted, np.append(inherited, np.full(len(counted) - len(numbers), NONE))
        )
        self._search(books, np.append(smaller, larger))

    def _search(self, books: Books, numbers: np.ndarray) -> None:
        """A node keeps its slot if it has a split, and the next batch would still fit."""
        cuts = books.cuts[numbers] = self._find_cuts(books, numbers)
        order = np.argsort(cuts["gain"], kind="stable")
        n_released = max(
            np.count_nonzero(cuts["gain"] == 0), 2 * self._batch_size - len(self._free)
        )
        released = numbers[order[:n_released]]
        self._free += books.nodes["slot"][released].tolist()
        books.nodes["slot"][released] = NONE
