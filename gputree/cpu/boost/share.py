"""The `Share` of a worker without a GPU. Each thread keeps a run of the rows, as in a team."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gputree.cpu.boost import backend, rows
from gputree.cpu.boost.histogram import count_rows
from gputree.cpu.boost.slopes import fill_for_loss
from gputree.cpu.boost.team import Binned, Room
from gputree.engine.boost.records import N_CODES, Grown, Interactions, Rules, Sample
from gputree.engine.records import NONE, Array
from gputree.jit import compiled
from gputree.workers import spans_of


class CpuShare(backend.CpuBooster):
    def start(
        self, rules: Rules, _limits: Interactions, features: np.ndarray, sample: Sample
    ) -> None:
        self._rules, self._sample, self._binned = rules, sample, Binned(*self._codes, features)
        n_rows = len(sample.targets)
        size = min(self._workers.n_threads, n_rows * len(features) // backend.MEMBER_CELLS, n_rows)
        self._rooms, self._slopes = (
            self._make_rooms(max(1, size), True, 1, 1),
            np.empty(n_rows, np.int64),
        )

    def _in_each_room(self, step: Callable[[Room], Any]) -> list[Any]:
        found: list[Any] = []
        self._workers.run(
            lambda span: found.append(step(self._rooms[span.start])), spans_of(len(self._rooms), 1)
        )
        return found

    def find_slopes(self, label: int, units: tuple[float, float]) -> list[int]:
        for room in self._rooms:
            room.units[:] = units
        fixed = self._rules, self._sample, label
        return np.max(
            self._in_each_room(lambda room: _fill(*fixed, room, self._slopes)), axis=0
        ).tolist()

    def plant(self, seed: int) -> None:
        self._in_each_room(lambda room: _list_rows(self._rules, self._sample, seed, room))
        self._split_already: list[int] = []

    def split(self, nodes: np.ndarray, cuts: np.ndarray, numbers: np.ndarray) -> None:
        self._rooms = [
            room._replace(nodes=nodes, cuts=cuts, ranges=np.resize(room.ranges, (len(nodes), 4)))
            for room in self._rooms
        ]
        self._in_each_room(lambda room: _split(self._binned, room, numbers))
        self._split_already += numbers.tolist()

    def count(self, numbers: np.ndarray) -> np.ndarray:
        def count_own(room: Room) -> np.ndarray:
            found = np.zeros((len(numbers), len(self._binned.features), 3, N_CODES), np.int64)
            _count(self._binned, self._slopes, room, numbers, found)
            return found

        first, *others = self._in_each_room(count_own)
        return sum(others, first)

    def reach_leaves(self, tree: Grown, label: int, _seed: int) -> None:
        splits = np.flatnonzero(tree.nodes["children"] != NONE)
        self.split(tree.nodes, tree.cuts, np.setdiff1d(splits, self._split_already))
        is_dropped = np.arange(len(tree.nodes)) > 0
        is_dropped[tree.nodes["children"][splits, None] + np.arange(2)] = False

        def reach(room: Room) -> None:
            room.ranges[is_dropped] = 0
            _reach_leaves(self._rules, self._sample, label, room._replace(amounts=tree.amounts))

        self._in_each_room(reach)


@compiled
def _fill(rules: Rules, sample: Sample, label: int, room: Room, slopes: Array) -> tuple:
    return fill_for_loss(rules, sample, label, room, slopes)


@compiled
def _list_rows(rules: Rules, sample: Sample, seed: int, room: Room) -> None:
    rows.list_rows(rules, sample, seed, room)


@compiled
def _split(binned: Binned, room: Room, numbers: Array) -> None:
    for number in numbers:
        rows.partition(binned, room, number)


@compiled
def _count(binned: Binned, slopes: Array, room: Room, numbers: Array, histograms: Array) -> None:
    for index, number in enumerate(numbers):
        own = room.rows[room.ranges[number, 0] : room.ranges[number, 1]]
        count_rows(binned, slopes, own, (0, len(binned.features)), room.tile, histograms[index])


@compiled
def _reach_leaves(rules: Rules, sample: Sample, label: int, room: Room) -> None:
    rows.reach_leaves(rules, sample, label, room, len(room.nodes))
