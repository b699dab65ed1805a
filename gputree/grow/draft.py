"""The nodes of a classic tree as they are found, and what is read of each from its entries."""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, midpoint
from gputree.engine.classic.records import BRANCH, Method
from gputree.engine.fixed_point import raw_weight
from gputree.engine.pieces import starts_of
from gputree.engine.records import NONE, Array, Entries, Rules, record
from gputree.engine.subsets import tally_code
from gputree.engine.table import Picked, value_at
from gputree.jit import compiled, inlined
from gputree.nodes import sums_to_root
from gputree.sketch import HIGH_KEY, LOW_KEY, Sketch

# A node that is its own run of entries, and a share of each entry in another.
CLOSED = record(number="i8", start="i8", size="i8", shared_start="i8", n_shared="i8", share="f8")
_LEAF = NONE, 0, 0, 0, NONE, 0, NONE, NONE, np.nan, 0.0, 0.0


class _Listing(NamedTuple):
    last_seen: Array  # [key]: the last child that had it
    pairs: Array  # child << 32 | key


def number_of(nodes: np.ndarray) -> np.ndarray:
    """In a draft, an open node's `parent` is the number of the first of its siblings."""
    return nodes["parent"] + nodes["branch"]


class Draft:
    def __init__(self, rules: Rules, method: Method, n_entries: int) -> None:
        self._method, self._count, self._n_settled = method, 0, 0
        self._branches, self._weights = np.empty(0, BRANCH), np.empty((0, rules.n_classes))
        self._pairs: list[np.ndarray] = []
        self._extend(1)[0] = _LEAF
        self.branches["size"] = n_entries

    @property
    def branches(self) -> np.ndarray:
        return self._branches[: self._count]

    def _extend(self, count: int) -> np.ndarray:
        self._count += count
        if self._count > len(self._branches):
            self._branches.resize(2 * self._count, refcheck=False)
            self._weights.resize((2 * self._count, self._weights.shape[1]), refcheck=False)
        return self.branches[self._count - count :]

    def add(
        self, nodes: np.ndarray, cuts: np.ndarray, trials: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """Enter the splits of large nodes, with children of `sizes[node]`, which may end in zeros.

        Returns the number of each one's first child.
        """
        numbers, is_child, first = number_of(nodes), sizes > 0, self._count
        for field in ("feature", "threshold", "n_shared"):
            self.branches[field][numbers] = cuts[field]
        for field in ("gain", "ratio"):
            self.branches[field][numbers] = trials[field]
        counts = is_child.sum(axis=1)
        children = self._extend(int(counts.sum()))
        children[:] = _LEAF
        children["parent"], children["size"] = np.repeat(numbers, counts), sizes[is_child]
        children["start"] = (nodes["start"][:, None] + starts_of(sizes.T).T)[is_child]
        children["depth"] = np.repeat(nodes["depth"] + 1, counts)
        return first + starts_of(counts)

    def add_subtrees(self, roots: np.ndarray, found: np.ndarray, counts: np.ndarray) -> None:
        """Each subtree starts with its root, and counts its parents and entries from there."""
        firsts, own = starts_of(counts), number_of(roots)
        numbers = self._count + np.arange(len(found)) - np.repeat(np.arange(len(roots)) + 1, counts)
        numbers[firsts] = own
        found["start"] += np.repeat(roots["start"], counts)
        found["parent"] = numbers[found["parent"] + np.repeat(firsts, counts)]
        found["parent"][firsts] = self.branches["parent"][own]
        self._extend(len(found) - len(roots))
        self.branches[numbers] = found

    def open(self, roots: np.ndarray) -> None:
        """Closed nodes now have entries of their own."""
        self.branches["start"][number_of(roots)] = roots["start"]

    def settle(self, rules: Rules, table: Picked, entries: Entries, least: float) -> np.ndarray:
        """Read what the latest nodes hold. Returns the CLOSED ones of at least `least` cases."""
        first, branches, weights = self._n_settled, self.branches, self._weights
        n_keys = np.append(np.maximum(self._method.n_categories, 0) + 1, 0)
        features = branches["feature"][branches["parent"][first:]]
        room = int(np.minimum(branches["size"][first:], n_keys[features]).sum())
        listing = _Listing(np.full(n_keys.max(), NONE), np.empty(room, np.int64))
        arguments = table, entries, branches, first, listing, weights
        count = _read_nodes(rules._replace(extras=()), self._method, *arguments)
        self._pairs.append(listing.pairs[:count].copy())
        self._n_settled = self._count

        numbers = np.arange(max(1, first), self._count)
        numbers = numbers[branches["n_shared"][branches["parent"][numbers]] > 0]
        closed, parents = np.empty(len(numbers), CLOSED), branches["parent"][numbers]
        closed["number"], closed["n_shared"] = numbers, branches["n_shared"][parents]
        closed["start"], closed["size"] = branches["start"][numbers], branches["size"][numbers]
        ends = branches["start"][parents] + branches["size"][parents]
        closed["shared_start"] = ends - closed["n_shared"]
        own, families = weights[numbers].sum(axis=1), np.unique(parents, return_inverse=True)[1]
        closed["share"] = own / np.bincount(families, own)[families]
        weights[numbers] += closed["share"][:, None] * weights[parents]
        branches["size"][numbers] += closed["n_shared"]
        is_mixed = np.count_nonzero(weights[numbers], axis=1) > 1
        is_heavy = weights[numbers].sum(axis=1) >= least
        return closed[is_mixed & is_heavy & (branches["depth"][numbers] < rules.max_depth)]

    def sketch(self) -> Sketch:
        branches, pairs = self.branches, np.concatenate(self._pairs)
        parents, features = branches["parent"].astype(np.int64), branches["feature"]
        weights = self._weights[: self._count] * (features == NONE)[:, None]
        described = branches["threshold"], sums_to_root(parents, weights)
        return Sketch(parents, features, *described, pairs >> 32, pairs & 0xFFFFFFFF)


@inlined
def _weigh(rules: Rules, entries: Entries, start: int, stop: int, by_class: Array) -> None:
    for label in range(len(by_class)):
        by_class[label] = 0.0
    for position in range(start, stop):
        by_class[at(int(entries.targets[at(position)]))] += raw_weight(rules, entries, position)


@compiled
def _read_nodes(
    rules: Rules,
    method: Method,
    table: Picked,
    entries: Entries,
    branches: Array,
    first: int,
    listing: _Listing,
    weights: Array,
) -> int:
    """Fill in thresholds, and list each child's keys. Returns how many those are.

    A leaf's `weights` become those of its own entries, and a split's those of its shared ones.
    """
    count = 0
    for number in range(first, len(branches)):
        child = branches[number]
        start, stop = child.start, child.start + child.size
        if child.feature == NONE:
            _weigh(rules, entries, start, stop, weights[number])
        if child.parent == NONE:
            continue
        split, is_first = branches[child.parent], branches[number - 1].parent != child.parent
        if is_first:
            end = split.start + split.size
            _weigh(rules, entries, end - split.n_shared, end, weights[child.parent])
        if method.n_categories[split.feature] == 0:
            listing.pairs[count] = number << 32 | (LOW_KEY if is_first else HIGH_KEY)
            count += 1
            if is_first and split.low_row != NONE:
                lower = value_at(table, split.low_row, split.feature)
                split.threshold = midpoint(lower, value_at(table, split.high_row, split.feature))
            continue
        for row in entries.rows[start : stop if method.groups else start + 1]:
            key = tally_code(value_at(table, row, split.feature))
            if listing.last_seen[key] != number:
                listing.last_seen[key], listing.pairs[count] = number, number << 32 | key
                count += 1
    return count
