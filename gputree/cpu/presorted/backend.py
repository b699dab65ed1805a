"""Threads share the features of a large node, and take small nodes whole."""

import functools

import numpy as np

from gputree.cpu.backend import CpuBackend
from gputree.cpu.presorted import medians, steps
from gputree.cpu.presorted.runs import Runs, sort_runs
from gputree.engine.bulk import make_room
from gputree.engine.choices import Choice, better, no_choice
from gputree.engine.fixed_point import count_sums
from gputree.engine.lists import Scratch, Subtree
from gputree.engine.pieces import starts_of
from gputree.engine.records import NODE, NONE, SPLIT, Rules, join_records
from gputree.engine.subtree import tally_shape
from gputree.engine.sweep import Amounts
from gputree.workers import spans_by, spans_of

SHARED_ITEMS = 1 << 16  # a node with more is worth several threads
_STACK_DEPTH = 34


class PresortedBackend(CpuBackend):
    is_exact = True

    def grow_subtrees(self, nodes: np.ndarray, min_gain: float) -> tuple[np.ndarray, np.ndarray]:
        """`nodes` is the root alone."""
        return _Growing(self, self.rules._replace(min_gain=min_gain), nodes).grow()


class _Growing:
    def __init__(self, backend: CpuBackend, rules: Rules, root: np.ndarray) -> None:
        self.backend, self.rules, self.root = backend, rules, root
        self.runs = sort_runs(backend, root)
        self.medians = medians.sort_targets(rules, backend.entries)
        size = len(backend.entries.rows)
        self.depths, self.splits = np.zeros(size, np.int64), np.zeros(size, SPLIT)
        self.order = np.arange(size)
        # The last entry stands for a list's zeros.
        self.amounts = Amounts(
            np.zeros(size + 1, np.int64), np.zeros((size + 1) * rules.n_outputs, np.int64)
        )

    def grow(self) -> tuple[np.ndarray, np.ndarray]:
        small = self._split_large()
        if len(small):
            tasks = spans_by(starts_of(self._load(small)) // SHARED_ITEMS)
            self.backend.workers.run(lambda task: self._finish(small[task]), tasks, are_long=True)
        for array in self.backend.entries[: 2 + self.rules.weighted]:
            array[:] = array[self.order]
        places = np.flatnonzero(self.depths)
        places = places[np.argsort(self.depths[places], kind="stable")]  # parents first
        numbers = np.empty(len(self.depths), np.int32)
        numbers[places] = np.arange(len(places))
        splits = self.splits[places]
        splits["parent"][1:] = numbers[splits["parent"][1:]]
        return splits, np.array([len(splits)])

    def _load(self, nodes: np.ndarray) -> np.ndarray:
        """The items in each node, which is at least its entries for the purpose of sharing work."""
        return np.maximum(np.diff(self.runs.spans[nodes["start"]])[:, 0], nodes["size"])

    def _room(self, nodes: np.ndarray) -> steps.Room:
        rules, size, n_items = self.rules, int(nodes["size"].max()), self._load(nodes).max()
        total, left, class_index = np.empty((3, count_sums(rules)), np.int64)
        stack = np.zeros(_STACK_DEPTH, NODE)
        stack["parent"] = NONE
        work = Subtree(
            self.backend.entries,
            self.amounts,
            self.order,
            np.empty(len(self.order), np.uint8),
            stack,
            total,
            class_index,
            np.zeros(rules.n_features, np.int64),
            self.splits,
        )
        tally = np.empty(tally_shape(rules, self.backend.n_categories, size), np.int64)
        return steps.Room(
            self.runs,
            self.depths,
            work,
            medians.with_room(self.medians, size),
            Scratch(left, tally, self.backend.workers.stop, make_room(size)),
            np.empty(size, np.int64),
            Runs(np.empty(n_items, np.int64), np.empty(n_items, np.int32), *self.runs[2:]),
        )

    def _finish(self, nodes: np.ndarray) -> None:
        steps.finish(self.rules, self.backend.table, self._room(nodes), nodes)

    def _split_large(self) -> np.ndarray:
        """Split until only small nodes are open, and return those."""
        waiting, small, room = [self.root], [], self._room(self.root)
        while waiting:
            node = waiting.pop()
            if self._load(node)[0] <= SHARED_ITEMS:
                small.append(node)
                continue
            room.work.stack[1] = node[0]
            n_sums = steps.open_node(self.rules, room, 1)
            best = self._search(room, node, n_sums)
            count = steps.split_node(self.rules, self.backend.table, room, n_sums, best, 0)
            waiting += [room.work.stack[index : index + 1].copy() for index in range(1, count + 1)]
        return join_records(small, NODE)

    def _search(self, opened: steps.Room, node: np.ndarray, n_sums: int) -> Choice:
        start, stop = self.runs.spans[node["start"][0]]
        features, workers = self.runs.features[start:stop], self.backend.workers
        step = len(features) // (2 * workers.n_threads) + 1
        borders = start + np.unique(
            np.append(features.searchsorted(features[::step]), len(features))
        )
        found = [no_choice()]

        def search(task: slice) -> None:
            room = self._room(node)
            room = room._replace(work=opened.work._replace(goes_left=room.work.goes_left))
            items = borders[task.start], borders[task.stop]
            found.append(
                Choice(*steps.search(self.rules, self.backend.table, room, n_sums, *items))
            )

        workers.run(search, spans_of(len(borders) - 1, 1), are_long=True)
        return functools.reduce(functools.partial(better, self.rules), found)
