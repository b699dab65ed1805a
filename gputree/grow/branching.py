"""The large nodes of a classic tree: the grower's own steps, around another choice of test."""

from typing import NamedTuple

import numpy as np

from gputree.backend import Device
from gputree.engine.classic.categories import number_branches, rate_categories
from gputree.engine.classic.records import GROUP, Method
from gputree.engine.classic.subtree import Desk
from gputree.engine.classic.trials import best_feature, scale_of
from gputree.engine.fixed_point import count_sums
from gputree.engine.records import (
    CATEGORY,
    COUNT,
    KEY,
    MISSING_RIGHT,
    NODE,
    NONE,
    SUMS,
    Array,
    Record,
    Rules,
    join_records,
)
from gputree.engine.subsets import NO_SIDES, sort_tally, sorted_row
from gputree.engine.sweep import clear
from gputree.grow.categories import Sources, find_tally
from gputree.grow.draft import Draft
from gputree.grow.grower import Growth, LargeNodes
from gputree.grow.ledger import Ledger
from gputree.grow.splitting import partition, pieces_for, refine
from gputree.jit import compiled, inlined
from gputree.workers import Workers, spans_of

_BYTES_PER_KEY = 8  # in `_Tests`


class _Tests(NamedTuple):
    """Each node's chosen test."""

    cuts: np.ndarray
    trials: np.ndarray
    places: np.ndarray  # [node, key]: the branch of each category. Shared entries come last.
    sizes: np.ndarray  # [node, place]

    def only(self, kept: np.ndarray) -> "_Tests":
        return _Tests(*(array[kept] for array in self))


class BranchingNodes(LargeNodes):
    backend: Device

    def __init__(
        self,
        backend: Device,
        rules: Rules,
        growth: Growth,
        method: Method,
        draft: Draft,
        workers: Workers,
    ) -> None:
        super().__init__(backend, rules, growth, Ledger(1, 0.0, None), workers)
        self.method, self.draft, self.workers, self.solo_rows = method, draft, workers, 0
        if self.categories:
            self.batch_size = min(self.batch_size, 1 + self.categories.batch_size // _BYTES_PER_KEY)

    def _split(self, nodes: np.ndarray) -> np.ndarray:
        self.histograms.ensure(nodes)
        tests = self._choose(nodes)
        is_stuck = (tests.cuts["feature"] == NONE) & (tests.trials["cases"] > self.exact_rows)
        if is_stuck.any() and len(self.ordered):
            for ours, again in zip(tests, self._choose(self._zoomed(nodes[is_stuck])), strict=True):
                ours[is_stuck] = again
        features = tests.cuts["feature"]
        is_cut = np.isin(features, self.ordered)
        self.histograms.release(nodes["slot"][~is_cut])
        opened = [
            split(nodes[own], tests.only(own))
            for split, own in ((self._cut, is_cut), (self._fan_out, ~is_cut & (features != NONE)))
            if own.any()
        ]
        return join_records(opened, NODE)

    def _choose(self, nodes: np.ndarray) -> _Tests:
        trials, cuts = self.backend.rate_cuts(nodes, self.method)
        rules, n_keys = self.rules._replace(extras=()), self.method.n_categories.max() + 1
        places, sizes = np.zeros((2, len(nodes), max(1, n_keys)), np.int32)
        features, n_sums = np.empty(len(nodes), np.int64), count_sums(rules)
        if self.categories:
            sources = self.categories.sources(nodes)

            def search(span: slice) -> None:
                spare, tally = np.empty((2, n_keys + 1, SUMS + n_sums), np.int64)
                desk = Desk(np.empty((2, n_sums), np.int64), tally, np.empty(n_keys, GROUP))
                found = trials, features, places, sizes
                _choose(
                    rules, self.method, sources, nodes, span.start, span.stop, spare, desk, *found
                )

            self.workers.run(search, spans_of(len(nodes), self.categories.task_nodes // 16))
        else:
            _choose_thresholds(self.method, trials, features)
        chosen = np.arange(len(nodes)), features
        tests = _Tests(cuts[chosen], trials[chosen], places, sizes)
        tests.cuts["feature"] = features
        return tests

    def _part(self, nodes: np.ndarray, cuts: np.ndarray, sides: np.ndarray) -> None:
        pieces = pieces_for(self.backend, nodes)
        self.backend.mark(pieces, cuts, sides)
        self.backend.partition(nodes, pieces, cuts)

    def _cut(self, nodes: np.ndarray, tests: _Tests) -> np.ndarray:
        """Missing values first go right, and then to the end of that side."""
        cuts = tests.cuts
        refined = refine(self.backend, nodes, cuts, NO_SIDES, True)
        extents = partition(self.backend, nodes, cuts, refined.pieces)
        known = np.stack([cuts["left_size"], nodes["size"] - cuts["n_shared"]], axis=1)
        sizes = np.diff(known, axis=1, prepend=0)
        if (shares := cuts["n_shared"] > 0).any():
            rights, apart = nodes[shares], cuts[shares]
            rights["start"] += apart["left_size"]
            rights["size"] -= apart["left_size"]
            apart["low_bin"], apart["high_bin"] = self.n_bins - 1, NONE
            apart["left_size"], apart["split_window"] = sizes[shares, 1], NONE
            self._part(rights, apart, NO_SIDES)
        numbers = self.draft.add(nodes, cuts, tests.trials, sizes)
        return self._open_children(nodes, cuts, numbers, refined, extents)

    def _fan_out(self, nodes: np.ndarray, tests: _Tests) -> np.ndarray:
        """The partition is stable, so one pass for each bit sorts the entries by their places."""
        cuts, n_branches, sizes = tests.cuts, tests.trials["code"], tests.sizes
        cuts["missing"], cuts["threshold"] = MISSING_RIGHT, np.nan
        place = np.arange(sizes.shape[1])
        last = np.count_nonzero(sizes, axis=1) - 1
        for bit in range(int(last.max()).bit_length()):
            own = last >> bit > 0
            passes = cuts[own]
            passes["subset"] = np.arange(len(passes))
            passes["left_size"] = sizes[own][:, place >> bit & 1 == 0].sum(axis=1)
            self._part(nodes[own], passes, (tests.places[own] >> bit & 1).astype(np.uint8))
        sizes = sizes * (place < n_branches[:, None])
        cuts["n_shared"] = nodes["size"] - sizes.sum(axis=1)
        numbers = self.draft.add(nodes, cuts, tests.trials, sizes)

        children = np.repeat(nodes, n_branches)
        children["parent"], children["branch"] = np.repeat(numbers, n_branches), sizes.nonzero()[1]
        made = self.draft.branches[numbers[0] :]
        for field in ("start", "size", "depth"):
            children[field] = made[field]
        children["slot"] = NONE
        is_open = np.repeat(cuts["n_shared"] == 0, n_branches) & (children["size"] > 1)
        children = children[is_open & (children["depth"] < self.rules.max_depth)]
        self.small.append(children[children["size"] <= self.exact_rows])
        return children[children["size"] > self.exact_rows]


@compiled
def _choose_thresholds(method: Method, trials: Array, features: Array) -> None:
    for index in range(len(trials)):
        features[index] = best_feature(method, trials[index])


@inlined
def _rate(
    rules: Rules, method: Method, node: Record, found: Array, desk: Desk, trial: Record
) -> int:
    """Rate a tally whose rows are in any order. Returns how many of them have branches."""
    known, total, count = desk.sums[0], desk.sums[1], 0
    clear(known)
    clear(total)
    for row in range(len(found)):
        found[row, KEY] = found[row, CATEGORY] == 0
    sort_tally(found)
    for rank in range(len(found)):
        row, own = found[sorted_row(found, rank)], desk.tally[rank]
        is_tested = row[CATEGORY] != 0 or method.shares_missing == 0
        for column in range(len(row)):
            own[column] = row[column]
        for channel in range(len(total)):
            total[channel] += row[SUMS + channel]
            known[channel] += row[SUMS + channel] * is_tested
        count += is_tested
    trial.code = NONE
    scale = scale_of(rules, node, total)
    rate_categories(method, scale, desk.tally[:count], known, desk.groups, trial)
    return count


@compiled
def _choose(
    rules: Rules,
    method: Method,
    sources: Sources,
    nodes: Array,
    first: int,
    stop: int,
    spare: Array,
    desk: Desk,
    all_trials: Array,
    features: Array,
    places: Array,
    sizes: Array,
) -> None:
    for index in range(first, stop):
        node, trials, features[index], count = nodes[index], all_trials[index], NONE, 0
        # The last turn is the winner's, whose tally the split needs.
        for turn in range(rules.n_features + 1 if trials[0].cases else 0):
            feature, count = turn, 0
            if turn == rules.n_features:
                feature = features[index] = best_feature(method, trials)
            if feature != NONE and method.n_categories[feature] > 0:
                own = feature, method.n_categories[feature], spare
                is_spare, start, end = find_tally(rules, sources, index, *own)
                found = (spare if is_spare else sources.tallies.rows)[start:end]
                count = _rate(rules, method, node, found, desk, trials[feature])
        if count:
            n_branches, n_shared = trials[features[index]].code, node.size
            number_branches(desk.tally[:count], desk.groups, n_branches)
            places[index, 0] = n_branches
            for row in desk.tally[:count]:
                places[index, row[CATEGORY]] = row[KEY]
                sizes[index, row[KEY]] += row[COUNT]
                n_shared -= row[COUNT]
            if n_shared:
                sizes[index, n_branches] = n_shared
