"""Which node's histogram lies in which slot, and which are got by subtraction."""

import numpy as np

from gputree.backend import Backend
from gputree.engine.fixed_point import histogram_size
from gputree.engine.records import EXTENT, NONE, Rules

_SLOTS_PER_BATCHED_NODE = 4


class Histograms:
    """A bounded pool. A node that finds no slot is counted from its rows when its turn comes."""

    def __init__(
        self, backend: Backend, rules: Rules, n_bins: int, n_trees: int, most_open: int
    ) -> None:
        affordable = max(1, backend.histogram_bytes // histogram_size(rules, n_bins))
        n_slots = min(affordable, _SLOTS_PER_BATCHED_NODE * most_open)
        self.batch_size = max(1, n_slots // _SLOTS_PER_BATCHED_NODE)
        self._backend = backend
        self._free = list(range(n_slots))[::-1]
        backend.quantize(n_bins)
        backend.reserve(n_trees, n_slots)

    def release(self, slots: np.ndarray) -> None:
        self._free += slots[slots != NONE].tolist()

    def _take(self, count: int) -> list[int]:
        return [self._free.pop() for _ in range(count)]

    def ensure(self, nodes: np.ndarray) -> None:
        """Give a histogram to each node that has none."""
        lacking = np.flatnonzero(nodes["slot"] == NONE)
        if len(lacking):
            nodes["slot"][lacking] = self._take(len(lacking))
            self._backend.build_histograms(nodes[lacking], np.full(len(lacking), NONE))

    def hand_down(self, parents: np.ndarray, children: np.ndarray, inherits: np.ndarray) -> None:
        """Count smaller children, and leave the larger ones the rest of their parents' slots.

        `inherits[parent, branch]` says whether a child wants a histogram in its parent's terms.
        """
        larger = (children["size"][:, 1] > children["size"][:, 0]).astype(np.intp)
        spare = len(self._free) + len(parents) - self.batch_size  # the next batch must fit
        families = np.flatnonzero(inherits[np.arange(len(parents)), larger])[: spare // 2]
        self.release(np.delete(parents["slot"], families))
        if not len(families):
            return
        large, small = (families, larger[families]), (families, 1 - larger[families])
        slots = children["slot"]
        slots[large], slots[small] = parents["slot"][families], self._take(len(families))
        counted = children[small]
        for field in EXTENT.fields or ():  # subtraction needs one frame
            counted[field] = parents[field][families]
        self._backend.build_histograms(counted, slots[large])
        self.release(slots[~inherits])
        slots[~inherits] = NONE
