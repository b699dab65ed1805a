"""The splits found so far, and those of them that best-first growth would have made.

Best-first growth takes splits in the order of their *priority*, the smallest gain on their path.
So the grower may work ahead in any order: once enough splits outrank a node, it is never needed.
"""

import heapq

import numpy as np

from gputree.engine.pieces import starts_of
from gputree.engine.records import NONE, SPLIT, join_records


class Ledger:
    def __init__(self, min_gain: float, max_leaves: int | None) -> None:
        self.min_gain = min_gain  # no split with a lower gain or priority can be in the tree
        self._max_splits = None if max_leaves is None else max_leaves - 1
        self._top_priorities = np.empty(0)
        self._batches: list[np.ndarray] = []
        self._count = 0

    def add(self, nodes: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Enter the splits of large nodes. Returns their numbers."""
        splits = np.empty(len(nodes), SPLIT)
        for field in ("threshold", "gain", "feature", "left_size", "missing"):
            splits[field] = cuts[field]
        splits["parent"], splits["branch"] = nodes["parent"], nodes["branch"]
        if self._max_splits is not None:
            priorities = np.append(
                self._top_priorities, np.minimum(nodes["priority"], cuts["gain"])
            )
            self._top_priorities = np.sort(priorities)[-self._max_splits :]
            if len(self._top_priorities) == self._max_splits:
                self.min_gain = max(self.min_gain, float(self._top_priorities[0]))
        self._append(splits)
        return np.arange(self._count - len(splits), self._count)

    def add_subtrees(self, roots: np.ndarray, splits: np.ndarray, counts: np.ndarray) -> None:
        if self._count:
            firsts = starts_of(counts)
            splits["parent"] += np.repeat((firsts + self._count).astype(np.int32), counts)
            splits["parent"][firsts[counts > 0]] = roots["parent"][counts > 0]
        self._append(splits)

    def _append(self, splits: np.ndarray) -> None:
        self._batches.append(splits)
        self._count += len(splits)

    def final_splits(self) -> np.ndarray:
        splits = join_records(self._batches, SPLIT)
        if self._max_splits is None or len(splits) <= self._max_splits:
            return splits
        kept = _best_first(splits, self._max_splits)
        splits = splits[kept]
        splits["parent"][1:] = starts_of(kept)[splits["parent"][1:]]
        return splits


def _best_first(splits: np.ndarray, count: int) -> np.ndarray:
    """Mark the first `count` splits in best-first order. On a tie the leftmost goes first."""
    children = np.full((len(splits), 2), NONE)
    children[splits["parent"][1:], splits["branch"][1:]] = np.arange(1, len(splits))
    gains, left_sizes = splits["gain"], splits["left_size"]
    kept = np.zeros(len(splits), bool)
    queue = [(0.0, 0, 0)]  # minus the gain, the node's first entry, the split
    for _ in range(count):
        _, start, split = heapq.heappop(queue)
        kept[split] = True
        for branch, child in enumerate(children[split].tolist()):
            if child != NONE:
                child_start = start + branch * left_sizes.item(split)
                heapq.heappush(queue, (-gains.item(child), child_start, child))
    return kept
