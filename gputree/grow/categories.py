"""Subsets of categories in large nodes: the backend adds up, and the host searches."""

from typing import NamedTuple

import numpy as np

from gputree.backend import Backend
from gputree.engine.choices import Choice, better, encode, is_too_late, rival_of
from gputree.engine.criteria import Sums, pair_in
from gputree.engine.draws import drawn_feature
from gputree.engine.fixed_point import count_sums, raw_gain
from gputree.engine.records import (
    CATEGORY,
    COUNT,
    MISSING_UNSEEN,
    NONE,
    SUMS,
    Array,
    Record,
    Rules,
)
from gputree.engine.scores import settle
from gputree.engine.subsets import (
    NO_SIDES,
    Subset,
    Tallies,
    best_subset,
    has_subsets,
    sorted_row,
    standing_of,
)
from gputree.engine.sweep import clear
from gputree.engine.windows import LEFT, RIGHT
from gputree.jit import compiled, inlined
from gputree.workers import Workers, spans_of

_SIDES_BYTES = 64 << 20
_TASK_CATEGORIES = 1 << 15


class Sources(NamedTuple):
    histograms: Array  # [node, turn, bin, channel]
    tallies: Tallies
    turns: Array  # [feature]: its turn among the histograms, or -1 less its turn among the tallies


class Categories:
    def __init__(self, backend: Backend, rules: Rules, n_bins: int, workers: Workers) -> None:
        self._backend, self._rules, self._n_bins, self._workers = backend, rules, n_bins, workers
        features = rules.extras.features
        counts = features["n_categories"]
        is_tallied = counts > (0 if rules.n_drawn else n_bins)
        if not rules.n_classes and features["price"].any():
            is_tallied[counts.argmax()] = True  # a price needs squares, which histograms lack
        self._tallied = np.flatnonzero(is_tallied)
        self._binned = np.flatnonzero((counts > 0) & ~is_tallied)
        self._turns = np.zeros(len(counts), np.int64)
        self._turns[self._binned] = np.arange(len(self._binned))
        self._turns[self._tallied] = -1 - np.arange(len(self._tallied))
        self._n_codes, self.task_nodes = int(counts.max()) + 1, _TASK_CATEGORIES // counts.sum()
        self.batch_size = max(1, _SIDES_BYTES // self._n_codes)

    def sources(self, nodes: np.ndarray) -> Sources:
        histograms = np.empty((len(nodes), 0, 0, 0), np.int64)
        tallies = Tallies(*(np.zeros(shape, np.int64) for shape in ((0, 0), (0, 0, 0), len(nodes))))
        if len(self._binned):
            histograms = self._backend.read_histograms(nodes, self._binned)
        if len(self._tallied):
            tallies = self._backend.tally(nodes, self._tallied)
        return Sources(np.ascontiguousarray(histograms), tallies, self._turns)

    def improve(self, nodes: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Replace the cuts that a subset beats. Returns `sides`: see `windows.subset_mark`."""
        rules, n_sums, sources = self._rules, count_sums(self._rules), self.sources(nodes)
        sides = np.zeros((len(nodes), self._n_codes), np.uint8)

        def search(span: slice) -> None:
            spare = np.empty((self._n_bins + 1, SUMS + n_sums), np.int64)
            left, total = np.empty((2, n_sums), np.int64)
            sums = Sums(left, total, total, 0)
            _improve(rules, sources, nodes, span.start, span.stop, spare, sums, cuts, sides)

        self._workers.run(search, spans_of(len(nodes), self.task_nodes))
        return sides if (cuts["subset"] != NONE).any() else NO_SIDES


@inlined
def _tally_bins(rules: Rules, bins: Array, n_categories: int, tally: Array) -> int:
    """Undo a cumulative histogram. Returns how many categories hold entries."""
    count = 0
    for turn in range(n_categories + 1):
        code = turn if turn < n_categories else len(bins) - 1
        tally[count, CATEGORY] = (turn + 1) % (n_categories + 1)
        for channel in range(bins.shape[1]):
            amount = bins[code, channel] - (bins[code - 1, channel] if code else 0)
            tally[count, SUMS - rules.weighted + channel] = amount
        tally[count, COUNT] = tally[count, SUMS - rules.weighted]
        count += tally[count, COUNT] > 0
    return count


@inlined
def find_tally(
    rules: Rules, sources: Sources, node: int, feature: int, n_categories: int, spare: Array
) -> tuple[bool, int, int]:
    """Whether it lies in `spare` rather than among the sources' rows, and from where to where."""
    spans, turn = sources.tallies.spans, sources.turns[feature]
    if turn < 0:
        return False, spans[node, -1 - turn, 0], spans[node, -1 - turn, 1]
    return True, 0, _tally_bins(rules, sources.histograms[node, turn], n_categories, spare)


@inlined
def _take_subset(
    rules: Rules, node: Record, tally: Array, subset: Subset, sums: Sums, cut: Record, sides: Array
) -> None:
    gain = raw_gain(rules, node, len(sums.total), subset.score)
    cut.gain, cut.middle = settle(rules, node, pair_in(sums, 1), gain)
    cut.missing, cut.left_size = MISSING_UNSEEN, 0
    for rank in range(len(tally)):
        row, goes_left = tally[sorted_row(tally, rank)], rank < subset.n_left
        sides[row[CATEGORY]] = LEFT if goes_left else RIGHT
        cut.left_size += row[COUNT] * goes_left
        if row[CATEGORY] == 0:
            cut.missing = goes_left


@compiled
def _improve(
    rules: Rules,
    sources: Sources,
    nodes: Array,
    first: int,
    stop: int,
    spare: Array,
    sums: Sums,
    cuts: Array,
    sides: Array,
) -> None:
    for index in range(first, stop):
        node, cut = nodes[index], cuts[index]
        node.squares = sources.tallies.squares[index]
        best = Choice(cut.score, cut.gap, cut.code)
        for draw in range(rules.n_features):
            feature = drawn_feature(rules, node.seed, draw)
            if is_too_late(rules, best, draw) or not has_subsets(rules, feature):
                continue
            n_categories = rules.extras.features[feature].n_categories
            is_spare, start, end = find_tally(rules, sources, index, feature, n_categories, spare)
            tally = (spare if is_spare else sources.tallies.rows)[start:end]
            clear(sums.total)
            for row in range(len(tally)):
                for channel in range(len(sums.total)):
                    sums.total[channel] += tally[row, SUMS + channel]
            rival = rival_of(rules, best, draw).score
            subset = best_subset(rules, node, feature, tally, sums, rival)
            if subset.n_left:
                score, gap = standing_of(subset, 0)
                best = better(rules, best, Choice(score, gap, encode(draw, 0)))
                if best.code == encode(draw, 0):
                    cut.score, cut.gap, cut.code = best
                    cut.feature, cut.subset = feature, index
                    _take_subset(rules, node, tally, subset, sums, cut, sides[index])
