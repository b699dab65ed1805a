"""The splits found so far, and those of them that best-first growth would have made.

Best-first growth takes splits in the order of their *priority*, the smallest gain on their path.
So the grower may work ahead in any order: once enough splits outrank a node, it is never needed.
"""

import heapq
from typing import Any

import numpy as np

from gputree.engine.pieces import starts_of
from gputree.engine.records import NONE, SPLIT, join_records


class Ledger:
    """Splits are numbered across all the trees of a batch."""

    def __init__(self, n_trees: int, min_gain: float, max_leaves: int | None) -> None:
        # No split with a lower gain or priority can be in a tree.
        self._min_gains = np.full(n_trees, min_gain)
        self._max_splits = None if max_leaves is None else max_leaves - 1
        self._top_priorities = [np.empty(0)] * n_trees
        self._batches: list[np.ndarray] = []
        self._trees = [np.empty(0, np.int32)]
        self._count = 0

    def may_keep(self, nodes: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return gains >= self._min_gains[nodes["tree"]]

    def least_gain(self) -> float:
        return min(self._min_gains.tolist())

    def add(self, nodes: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Enter the splits of large nodes. Returns their numbers."""
        splits = np.empty(len(nodes), SPLIT)
        for field in ("threshold", "gain", "feature", "left_size", "missing", "is_fragile"):
            splits[field] = cuts[field]
        splits["parent"], splits["branch"] = nodes["parent"], nodes["branch"]
        if self._max_splits is not None:
            priorities = np.minimum(nodes["priority"], cuts["gain"])
            for tree in np.unique(nodes["tree"]).tolist():
                known = np.append(self._top_priorities[tree], priorities[nodes["tree"] == tree])
                top = self._top_priorities[tree] = np.sort(known)[-self._max_splits :]
                if len(top) == self._max_splits:
                    self._min_gains[tree] = max(self._min_gains[tree], top[0])
        self._append(splits, nodes["tree"], 1)
        return np.arange(self._count - len(splits), self._count)

    def add_subtrees(self, roots: np.ndarray, splits: np.ndarray, counts: np.ndarray) -> Any:
        """Returns the number of each one's first split."""
        numbers: Any = 0
        if self._count or len(roots) > 1 or roots["parent"][0] != NONE:
            numbers = (firsts := starts_of(counts)) + self._count
            splits["parent"] += np.repeat(numbers.astype(np.int32), counts)
            splits["parent"][firsts[counts > 0]] = roots["parent"][counts > 0]
        self._append(splits, roots["tree"], counts)
        return numbers

    def _append(self, splits: np.ndarray, trees: np.ndarray, repeats: Any) -> None:
        self._batches.append(splits)
        self._count += len(splits)
        if len(self._min_gains) > 1:
            self._trees.append(np.repeat(trees.astype(np.int32), repeats))

    def final_splits(self) -> list[np.ndarray]:
        """Each tree's, numbered from its own root."""
        splits, n_trees = join_records(self._batches, SPLIT), len(self._min_gains)
        if n_trees == 1:
            return [self._limited(splits)]
        trees = np.concatenate(self._trees)
        order, counts = np.argsort(trees, kind="stable"), np.bincount(trees, minlength=n_trees)
        numbers = np.full(len(splits) + 1, NONE, np.int32)  # the last is a root's parent
        numbers[order] = np.arange(len(splits)) - np.repeat(starts_of(counts), counts)
        splits["parent"] = numbers[splits["parent"]]
        return [self._limited(own) for own in np.split(splits.take(order), np.cumsum(counts[:-1]))]

    def _limited(self, splits: np.ndarray) -> np.ndarray:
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
