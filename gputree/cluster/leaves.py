"""A finished tree's entries: each subtree's are with one worker, and the others with all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gputree.cluster.shard import Shard
from gputree.cpu.leaves import add_terms, summarize_leaves
from gputree.engine.fixed_point import measure_extent
from gputree.engine.leaves import leaf_frame, summarize, summary_width
from gputree.engine.records import NONE, Array, Entries, Rules, record
from gputree.grow.spans import Held, merged
from gputree.jit import compiled
from gputree.spread import Apiece, each

# A node that was handed over. Its entries start at `own_start` in that worker's `lot`.
HANDED = record(start="i8", stop="i8", worker="i8", lot="i8", own_start="i8")


class SpreadEntries:
    def __init__(self, shard: Any, rules: Rules, handed: np.ndarray) -> None:
        self._shard, self._rules = shard, rules._replace(extras=())
        nowhere = np.array([(NONE, NONE, NONE, NONE, NONE)], HANDED)
        self._handed = np.append(nowhere, handed[handed["start"].argsort()])

    def _homes(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """For each span, the handed node that it lies in, or 0."""
        homes = self._handed["start"].searchsorted(starts, "right") - 1
        return np.where(stops <= self._handed["stop"][homes], homes, 0)

    def read(
        self, function: Callable[..., Any], starts: np.ndarray, stops: np.ndarray, *by_span: Any
    ) -> list[tuple[Any, Any]]:
        """See `Held.read`."""
        handed, homes = self._handed, self._homes(starts, stops)
        shifts, workers = (handed["own_start"] - handed["start"])[homes], handed["worker"][homes]
        by_span = starts + shifts, stops + shifts, *by_span
        asked = [
            np.flatnonzero((workers == worker) | (homes == 0)) for worker in self._shard.layout
        ]
        lots = Apiece(handed["lot"].astype(np.int32)[homes[own]] for own in asked)
        answers = each(
            Shard.read,
            self._shard,
            function,
            lots,
            Apiece([values[own] for values in by_span] for own in asked),
        )
        return [
            (own[spans], result)
            for own, answer in zip(asked, answers, strict=True)
            for spans, result in answer
        ]

    def summarize(self, borders: np.ndarray) -> np.ndarray:
        """As `Backend.summarize_leaves`."""
        starts, stops = borders[:-1], borders[1:]
        homes = self._homes(starts, stops)
        summaries = np.empty((len(starts), summary_width(self._rules)))
        if len(whole := np.flatnonzero(homes)):
            for spans, found in self.read(_summarize_whole, starts[whole], stops[whole]):
                summaries[whole[spans]] = found
        if len(shared := np.flatnonzero(homes == 0)):
            summaries[shared] = self._summarize_shared(starts[shared], stops[shared])
        return summaries

    def _summarize_shared(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        shape = len(starts), summary_width(self._rules)
        maxima = merged(
            self.read(_maxima, starts, stops), np.maximum, np.full((len(starts), 3), -np.inf)
        )
        limbs = merged(
            self.read(_limbs, starts, stops, maxima), np.add, np.zeros((*shape, 2), np.int64)
        )
        summaries = np.empty(shape)
        _summarize_limbs(self._rules, maxima, limbs, summaries)
        return summaries


def _summarize_whole(held: Held, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    order = starts.argsort(kind="stable")
    found = np.empty((len(order), summary_width(held.rules)))
    found[order] = summarize_leaves(
        held.rules, held.entries, starts[order], stops[order], held.workers
    )
    return found


def _maxima(held: Held, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Of the negated targets, the targets and the weights."""
    maxima = np.empty((len(starts), 3))
    _measure(held.rules._replace(extras=()), held.entries, starts, stops, maxima)
    return maxima


def _limbs(held: Held, starts: np.ndarray, stops: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    limbs = np.empty((len(starts), summary_width(held.rules), 2), np.int64)
    _add_limbs(held.rules._replace(extras=()), held.entries, starts, stops, maxima, limbs)
    return limbs


@compiled
def _measure(rules: Rules, entries: Entries, starts: Array, stops: Array, maxima: Array) -> None:
    for leaf in range(len(starts)):
        low, high, heaviest = measure_extent(rules, entries, starts[leaf], stops[leaf], 1, 0)
        maxima[leaf, 0], maxima[leaf, 1], maxima[leaf, 2] = -low, high, heaviest


@compiled
def _add_limbs(
    rules: Rules, entries: Entries, starts: Array, stops: Array, maxima: Array, limbs: Array
) -> None:
    for leaf in range(len(starts)):
        frame = leaf_frame(rules, -maxima[leaf, 0], maxima[leaf, 1], maxima[leaf, 2])
        add_terms(rules, frame, entries, starts[leaf], stops[leaf], limbs[leaf])


@compiled
def _summarize_limbs(rules: Rules, maxima: Array, limbs: Array, summaries: Array) -> None:
    for leaf in range(len(summaries)):
        frame = leaf_frame(rules, -maxima[leaf, 0], maxima[leaf, 1], maxima[leaf, 2])
        summarize(rules, frame, limbs[leaf], summaries[leaf])
