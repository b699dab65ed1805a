"""A tree's books on the host, for a backend that splits many nodes at once.

It works ahead: each batch holds every node that best-first growth would split if the children of
those nodes had no splits. When there is none left, the splits that were not needed are dropped.
"""

import numpy as np

from gputree.engine.boost import nodes as steps
from gputree.engine.boost.losses import scale_of
from gputree.engine.boost.records import CUT, NODE, Grown, Interactions, Rules, Scale
from gputree.engine.records import NONE, Array, join_records
from gputree.jit import compiled


class Books:
    def __init__(
        self, rules: Rules, limits: Interactions, features: np.ndarray, units: tuple[float, float]
    ) -> None:
        self._rules, self._limits, self._features = rules, limits, features
        self.scale = scale_of(rules, *units)
        self.nodes, self.cuts = np.zeros(1, NODE), np.zeros(1, CUT)

    def plant(self, totals: np.ndarray, seed: int, label: int) -> None:
        _plant(self.scale, totals, seed, label, self.nodes)

    def allowed(self, numbers: np.ndarray) -> np.ndarray:
        """`[node, feature]`: whether to search it."""
        allowed = np.empty((len(numbers), len(self._features)), np.uint8)
        _allow(self._rules, self._limits, self.nodes, self.cuts, numbers, allowed)
        return allowed

    def _best_first(self) -> np.ndarray:
        heap, taken = np.empty((2, len(self.nodes)), np.int64)
        return taken[: _replay(self._rules, self.nodes, self.cuts, heap, taken)]

    def wanted(self) -> np.ndarray:
        """The nodes to split next."""
        taken = self._best_first()
        return taken[self.nodes["children"][taken] == NONE]

    def split(self, numbers: np.ndarray) -> np.ndarray:
        """Returns `children[node, branch]`."""
        first, count = len(self.nodes), 2 * len(numbers)
        self.nodes = join_records([self.nodes, np.zeros(count, NODE)], NODE)
        self.cuts = join_records([self.cuts, np.zeros(count, CUT)], CUT)
        _open(self.scale, self._features, self.nodes, self.cuts, numbers, first)
        return np.arange(first, first + count).reshape(-1, 2)

    def finished(self) -> Grown:
        children, taken = np.full(len(self.nodes), NONE), self._best_first()
        children[taken] = self.nodes["children"][taken]
        self.nodes["children"] = children
        with np.errstate(all="ignore"):
            return Grown(self.nodes, self.cuts, self.nodes["value"] * self.scale.step)


@compiled
def _plant(scale: Scale, totals: Array, seed: int, label: int, nodes: Array) -> None:
    steps.plant_root(scale, totals, seed, label, nodes[0])


@compiled
def _allow(
    rules: Rules, limits: Interactions, nodes: Array, cuts: Array, numbers: Array, allowed: Array
) -> None:
    for index, number in enumerate(numbers):
        steps.allow_features(rules, limits, nodes, cuts, number, allowed[index])


@compiled
def _open(
    scale: Scale, features: Array, nodes: Array, cuts: Array, numbers: Array, first: int
) -> None:
    for index, number in enumerate(numbers):
        steps.open_children(scale, features, nodes, cuts[number], number, first + 2 * index)


@compiled
def _replay(rules: Rules, nodes: Array, cuts: Array, heap: Array, taken: Array) -> int:
    n_waiting, count = steps.push(rules, nodes, cuts, heap, 0, 0), 0
    while n_waiting and count < rules.max_leaves - 1:
        taken[count] = number = steps.pop(rules, nodes, cuts, heap, n_waiting)
        n_waiting, count, first = n_waiting - 1, count + 1, nodes[number].children
        for child in range(first, first + 2 * (first != NONE)):
            n_waiting = steps.push(rules, nodes, cuts, heap, n_waiting, child)
    return count
