"""A tree's books on the host, for a backend that splits many nodes at once.

It works ahead: each batch holds every node that best-first growth would split if the children of
those nodes had no splits. When there is none left, the splits that were not needed are dropped.
A GPU waits while the next batch is planned, so that is one compiled call.
"""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import wide
from gputree.engine.boost import nodes as steps
from gputree.engine.boost.losses import scale_of
from gputree.engine.boost.records import CUT, NODE, Grown, Interactions, Rules, Scale
from gputree.engine.records import NONE, Array, join_records
from gputree.jit import compiled, inlined

SLOTS_PER_BATCHED_NODE = 4
_NODES, _FREE, _PARTED, _COUNTED = range(4)  # what `_Ledger.counts` count


class Batch(NamedTuple):
    """The work between two looks at the books. The first three are numbers of nodes."""

    parted: Array  # whose rows go to their children
    counted: Array  # whose histograms come from their rows
    searched: Array
    sibling_slots: Array  # [counted]: it holds the parent's histogram before, the sibling's after
    allowed: Array  # [searched, feature]: whether to search it


class _Ledger(NamedTuple):
    nodes: Array
    cuts: Array
    free: Array  # a stack of slots
    counts: Array


class Books:
    def __init__(
        self, rules: Rules, limits: Interactions, features: np.ndarray, n_slots: int
    ) -> None:
        self._rules, self._limits, self._features = rules, limits, features
        self._n_slots, size = n_slots, max(1, n_slots // SLOTS_PER_BATCHED_NODE)
        parted, counted, searched, sibling_slots = np.empty((4, 2 * size), np.int64)
        allowed = np.empty((2 * size, len(features)), np.uint8)
        self._room = Batch(parted[:size], counted, searched, sibling_slots, allowed)

    @property
    def nodes(self) -> np.ndarray:
        return self._ledger.nodes[: self._ledger.counts[_NODES]]

    @property
    def cuts(self) -> np.ndarray:
        return self._ledger.cuts[: self._ledger.counts[_NODES]]

    def open(self, units: tuple[float, float]) -> None:
        """Begin a tree, whose root has slot 0."""
        self.scale, free = scale_of(self._rules, *units), np.arange(1, self._n_slots + 1)
        counts, room = np.array([1, self._n_slots - 1, 0, 0]), 2 * len(self._room.searched)
        self._ledger = _Ledger(np.zeros(room, NODE), np.zeros(room, CUT), free, counts)

    def plant(self, totals: np.ndarray, seed: int, label: int) -> np.ndarray:
        """Returns the root's `allowed`."""
        allowed = self._room.allowed[:1]
        _plant(self._rules, self._limits, self.scale, totals, seed, label, self._ledger, allowed)
        return allowed

    def advance(self, searched: np.ndarray, cuts: np.ndarray) -> Batch | None:
        """Enter the best cuts of the last batch. The next one is good until the next call."""
        while True:
            nodes, known, free, counts = self._ledger
            if counts[_NODES] + len(self._room.searched) > len(nodes):
                nodes, known = (
                    join_records([a, np.zeros_like(a)], a.dtype) for a in (nodes, known)
                )
                self._ledger = _Ledger(nodes, known, free, counts)
            fixed = self._rules, self._limits, self.scale, self._features
            order = np.empty((2, counts[_NODES]), np.int64)
            if not _plan(*fixed, self._ledger, searched, cuts, order, self._room):
                return None
            n_parted, n_counted = counts[_PARTED:].tolist()
            if n_parted:
                lengths = n_parted, n_counted, 2 * n_parted, n_counted, 2 * n_parted
                return Batch(*(own[:n] for own, n in zip(self._room, lengths, strict=True)))
            searched, cuts = searched[:0], cuts[:0]

    def finished(self) -> Grown:
        nodes, cuts = (join_records([own], own.dtype) for own in (self.nodes, self.cuts))
        heap, taken = np.empty((2, len(nodes)), np.int64)
        taken = taken[: _replay(self._rules, nodes, cuts, heap, taken)]
        nodes["children"] = NONE
        nodes["children"][taken] = self.nodes["children"][taken]
        with np.errstate(all="ignore"):
            return Grown(nodes, cuts, nodes["value"] * self.scale.step)


@compiled
def _plant(
    rules: Rules,
    limits: Interactions,
    scale: Scale,
    totals: Array,
    seed: int,
    label: int,
    ledger: _Ledger,
    allowed: Array,
) -> None:
    steps.plant_root(scale, totals, seed, label, ledger.nodes[0])
    ledger.nodes[0].slot = 0
    steps.allow_features(rules, limits, ledger.nodes, ledger.cuts, wide(0), allowed[0])


@inlined
def _release(ledger: _Ledger, number: int) -> None:
    node = ledger.nodes[number]
    if node.slot != NONE:
        ledger.free[ledger.counts[_FREE]], node.slot = node.slot, NONE
        ledger.counts[_FREE] += 1


@inlined
def _enter(ledger: _Ledger, searched: Array, cuts: Array, n_needed: int) -> None:
    """A node keeps its slot if it has a split, and the next batch would still fit."""
    for index, number in enumerate(searched):
        ledger.cuts[number] = cuts[index]
        if cuts[index].gain == 0.0:
            _release(ledger, number)
    for first in range(2):  # the smaller siblings, which are quicker to count again
        for index in range(first, len(searched), 2):
            if ledger.counts[_FREE] < n_needed:
                _release(ledger, searched[index])


@inlined
def _add_counted(ledger: _Ledger, number: int, sibling_slot: int, batch: Batch) -> None:
    counts = ledger.counts
    batch.counted[counts[_COUNTED]], batch.sibling_slots[counts[_COUNTED]] = number, sibling_slot
    counts[_COUNTED], counts[_FREE] = counts[_COUNTED] + 1, counts[_FREE] - 1
    ledger.nodes[number].slot = ledger.free[counts[_FREE]]


@compiled
def _plan(
    rules: Rules,
    limits: Interactions,
    scale: Scale,
    features: Array,
    ledger: _Ledger,
    searched: Array,
    found: Array,
    order: Array,
    batch: Batch,
) -> int:
    """Returns how many nodes it split. Those whose children cannot split need no work."""
    nodes, cuts, _, counts = ledger
    _enter(ledger, searched, found, len(batch.counted))
    n_split = counts[_PARTED] = counts[_COUNTED] = 0
    for number in order[1, : _replay(rules, nodes, cuts, order[0], order[1])]:
        if nodes[number].children != NONE or n_split == len(batch.parted):
            continue
        first, place, slot = counts[_NODES], 2 * counts[_PARTED], nodes[number].slot
        steps.open_children(scale, features, nodes, cuts[number], number, first)
        n_split, counts[_NODES] = n_split + 1, first + 2
        smaller = first + (nodes[first + 1].size < nodes[first].size)
        larger, n_allowed = 2 * first + 1 - smaller, 0
        for turn, child in enumerate((smaller, larger)):
            batch.searched[place + turn] = child
            steps.allow_features(rules, limits, nodes, cuts, child, batch.allowed[place + turn])
        for is_allowed in batch.allowed[place + 1]:
            n_allowed += is_allowed
        if not n_allowed:
            _release(ledger, number)
            continue
        batch.parted[counts[_PARTED]], nodes[larger].slot = number, slot
        counts[_PARTED] += 1
        _add_counted(ledger, smaller, slot, batch)
        if slot == NONE:
            _add_counted(ledger, larger, slot, batch)
    return n_split


@compiled
def _replay(rules: Rules, nodes: Array, cuts: Array, heap: Array, taken: Array) -> int:
    """List the splits that best-first growth takes, in order. Returns how many they are."""
    n_waiting, count = steps.push(rules, nodes, cuts, heap, 0, 0), 0
    while n_waiting and count < rules.max_leaves - 1:
        taken[count] = number = steps.pop(rules, nodes, cuts, heap, n_waiting)
        n_waiting, count, first = n_waiting - 1, count + 1, nodes[number].children
        for child in range(first, first + 2 * (first != NONE)):
            n_waiting = steps.push(rules, nodes, cuts, heap, n_waiting, child)
    return count
