"""The `Share` of a worker that has a GPU."""

import numpy as np

from gputree.engine.boost.records import N_CODES, NODE, Interactions, Rules, Sample
from gputree.engine.records import NONE, join_records
from gputree.kernels.boost import rows
from gputree.kernels.boost.backend import CudaBooster
from gputree.kernels.memory import zeros


class CudaShare(CudaBooster):
    def start(
        self, rules: Rules, _limits: Interactions, features: np.ndarray, sample: Sample
    ) -> None:
        self._take_rows(rules, features, sample)

    def plant(self, seed: int) -> None:
        self._own = np.zeros(1, NODE)  # where this worker's rows of each node lie
        self._own["size"] = self._draw_rows(seed)

    def split(self, nodes: np.ndarray, cuts: np.ndarray, numbers: np.ndarray) -> None:
        added = np.zeros(len(nodes) - len(self._own), NODE)
        own = self._own = join_records([self._own, added], NODE)
        own["depth"], numbers = nodes["depth"], numbers[own["size"][numbers] > 0]
        if len(numbers):
            sizes = rows.partition(self._columns, self._rows, own[numbers], cuts[numbers]).get()
            children = nodes["children"][numbers, None] + np.arange(2)
            own["size"][children] = sizes
            own["start"][children] = own["start"][numbers, None] + sizes[:, :1] * np.arange(2)

    def count(self, numbers: np.ndarray) -> np.ndarray:
        found = np.zeros((len(numbers), self._described.shape[0], 3, N_CODES), np.int64)
        has_rows = self._own["size"][numbers] > 0
        if len(nodes := self._own[numbers[has_rows]]):
            nodes["slot"] = np.arange(len(nodes))
            histograms = zeros((len(nodes), *found.shape[1:]), np.int64)
            self._count(nodes, np.full(len(nodes), NONE), histograms)
            found[has_rows] = histograms.get()
        return found
