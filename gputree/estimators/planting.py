"""Growing a forest's trees in batches. On the CPU, each batch has threads of its own."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gputree.cpu.backend import CpuBackend
from gputree.cpu.workers import Workers, spans_of
from gputree.devices import array_module, move, to_host
from gputree.engine.records import POISSON, Array, Entries
from gputree.engine.routing import Ensemble
from gputree.estimators.problem import Problem
from gputree.estimators.targets import balancing, make_entries
from gputree.forests.bootstrap import Bootstrap, root_seed
from gputree.forests.packing import Remainder, pack
from gputree.grow import grower
from gputree.pruning.complexity import Complexity
from gputree.training import Trainer
from gputree.tree import Tree

# Each batch in progress has its own codes and entries. Beyond this, threads share batches.
CONCURRENT_BYTES = 4 << 30
_BATCHES_PER_THREAD = 4

Packed = tuple[Ensemble, Remainder]


class Planting:
    """With `balances`, each tree's classes are given equal weight after its draws."""

    def __init__(
        self, problem: Problem, trainer: Trainer, bootstrap: Bootstrap | None, balances: bool
    ) -> None:
        self._problem, self._trainer, self._balances = problem, trainer, balances
        xp, targets = trainer.xp, problem.targets
        self._all = make_entries(targets, None, xp)
        load = problem.load_of(self._all, trainer.X.shape[0])
        self._bootstrap, self._tree_entries = bootstrap, load.n_entries
        if bootstrap:
            self._bootstrap = bootstrap.on(xp)
            self._targets = make_entries(targets._replace(weights=None), None, xp).targets
            self._tree_entries = min(load.n_entries, bootstrap.n_draws)
            load = load._replace(
                n_entries=max(load.n_rows, bootstrap.n_draws),
                weight=float(bootstrap.n_draws),
                are_counts=not balances,
            )
        self._rules = problem.rules(load)._replace(is_shuffled=1)
        trainer.backend.start(self._all, self._rules)
        if self._tree_entries > grower.EXACT_TABLE_ROWS and not trainer.backend.is_exact:
            trainer.backend.quantize(int(problem.model.max_bins))

    def grow(self, states: list[int], advance: Callable[[int], None]) -> list[Packed]:
        """A tree for each `random_state`. None depends on the others, or on its batch."""
        trainer = self._trainer
        size, backend = trainer.backend.batch_size(self._tree_entries), trainer.backend
        packed: list[Any] = [None] * len(states)

        def grow_batch(own: Trainer, span: slice) -> None:
            packed[span] = map(self._finish, self._grow_together(own, states[span]))
            advance(span.stop - span.start)

        if not isinstance(backend, CpuBackend):
            for span in spans_of(len(states), size):
                grow_batch(trainer, span)
            return packed
        n_threads = trainer.workers.n_threads
        n_teams = max(1, min(n_threads, len(states), CONCURRENT_BYTES // backend.batch_bytes()))
        size = min(size, math.ceil(len(states) / (n_teams * _BATCHES_PER_THREAD)))
        spans = iter(spans_of(len(states), size))

        def run_team(team: slice) -> None:
            with Workers((n_threads + team.start) // n_teams, trainer.workers) as workers:
                own = trainer._replace(backend=backend.fork(workers), workers=workers)
                for span in spans:
                    grow_batch(own, span)

        trainer.workers.run(run_team, spans_of(n_teams, 1), are_long=True)
        return packed

    def _grow_together(self, trainer: Trainer, states: list[int]) -> list[Tree]:
        problem, xp = self._problem, trainer.xp
        each = [self._entries(state, xp) for state in states]
        sizes, extents = [len(own.rows) for own in each], [problem.extent(own) for own in each]
        entries = each[0]
        if len(each) > 1 or not self._bootstrap:  # growing reorders them
            entries = Entries(*map(xp.concatenate, zip(*each, strict=True)))
        del each
        growth = problem.growth(sizes, extents, [root_seed(state) for state in states])
        return trainer.grow(entries, self._rules, growth)

    def _entries(self, state: int, xp: ModuleType) -> Entries:
        if not self._bootstrap:
            return self._all
        counts = self._bootstrap.counts(state, xp)
        rows = xp.flatnonzero(counts > 0)
        weights = counts[rows].astype(np.float64)
        if self._balances:
            weights = self._balanced(rows, weights)
        return Entries(rows.astype(np.int32), self._targets[rows], weights)

    def _balanced(self, rows: Array, counts: Array) -> Array:
        values, xp = self._problem.targets.values, array_module(counts)
        drawn, weights = values[move(rows, array_module(values))].reshape(len(rows), -1), counts
        for output in range(drawn.shape[1]):
            classes = move(drawn[:, output], xp).astype(np.int64)
            totals = to_host(xp.bincount(classes, counts))  # whole numbers add up in any order
            weights = weights * xp.asarray(balancing(totals))[classes]
        if drawn.shape[1] > 1:  # the rules count on the same total in every tree
            weights = weights * (float(counts.sum()) / float(to_host(weights).sum()))
        return weights

    def _finish(self, tree: Tree) -> Packed:
        problem, rules = self._problem, self._rules
        if problem.model.ccp_alpha:
            tree = Complexity(tree, problem.criterion, False).pruned(problem.model.ccp_alpha)
        is_bounded = rules.extras and rules.extras.features["direction"].any()
        leaves_suffice = rules.n_outputs == 1 and rules.criterion < POISSON and not is_bounded
        tree = problem.targets.among_all_classes(tree)
        return pack(tree, rules.criterion, rules.n_classes > 0, leaves_suffice)
