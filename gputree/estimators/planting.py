"""Growing a forest's trees in batches. On one machine, teams of threads grow several at once."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from gputree.backend import Device
from gputree.devices import array_module, move, to_host
from gputree.engine.records import UNMERGED_CRITERIA, Array, Entries
from gputree.engine.routing import Ensemble
from gputree.estimators.problem import Problem
from gputree.estimators.targets import balancing, make_entries, weighed
from gputree.forests.bootstrap import Bootstrap, Urn, root_seed, urn_for
from gputree.forests.packing import Remainder, pack
from gputree.grow import grower
from gputree.pruning.complexity import Complexity
from gputree.spread import is_spread, kept, summed
from gputree.training import Trainer
from gputree.tree import Tree
from gputree.workers import Workers, spans_of

Packed = tuple[Ensemble, Remainder]


class Planting:
    """With `balances`, each tree's classes are given equal weight after its draws."""

    def __init__(
        self, problem: Problem, trainer: Trainer, bootstrap: Bootstrap | None, balances: bool
    ) -> None:
        self._problem, self._trainer, self._balances = problem, trainer, balances
        xp, targets = trainer.xp, problem.targets
        self._all = kept(make_entries, targets, None, xp)
        load = problem.load_of(self._all, trainer.X.shape[0])
        self._urn, self._tree_entries = None, load.n_entries
        if bootstrap:
            self._urn = urn_for(bootstrap, targets.values, targets.weights, xp)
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
        if bootstrap and targets.weights is not None:  # draws index every row
            self._all = kept(make_entries, targets._replace(weights=None), None, xp)

    def grow(self, states: list[int], advance: Callable[[int], None]) -> list[Packed]:
        """A tree for each `random_state`. None depends on the others, or on its batch."""
        trainer = self._trainer
        packed: list[Any] = [None] * len(states)

        def grow_batch(own: Trainer, span: slice) -> None:
            packed[span] = map(self._finish, self._grow_together(own, states[span]))
            advance(span.stop - span.start)

        if is_spread(trainer.X):
            for span in spans_of(len(states), 1):
                grow_batch(trainer, span)
            return packed
        backend, n_threads = cast(Device, trainer.backend), trainer.workers.n_threads
        n_teams, size = backend.plan_teams(len(states), self._tree_entries, n_threads)
        spans = iter(spans_of(len(states), size))

        def run_team(team: slice) -> None:
            with (
                Workers((n_threads + team.start) // n_teams, trainer.workers) as workers,
                backend.fork(team.start, workers) as forked,
            ):
                own = trainer._replace(backend=forked, workers=workers)
                for span in spans:
                    grow_batch(own, span)

        trainer.workers.run(run_team, spans_of(n_teams, 1), are_long=True)
        return packed

    def _grow_together(self, trainer: Trainer, states: list[int]) -> list[Tree]:
        drawn = [self._entries(state) for state in states]
        sizes, extents = map(list, zip(*map(self._problem.measure, drawn), strict=True))
        # Growing reorders them.
        entries = drawn[0] if len(drawn) == 1 and self._urn else kept(_end_to_end, *drawn)
        del drawn
        growth = self._problem.growth(sizes, extents, [root_seed(state) for state in states])
        return trainer.grow(entries, self._rules, growth)

    def _entries(self, state: int) -> Entries:
        if not self._urn:
            return self._all
        entries = kept(_drawn_entries, self._all, self._urn, state)
        return self._balanced(entries) if self._balances else entries

    def _balanced(self, drawn: Entries) -> Entries:
        targets, entries = self._problem.targets, drawn
        for output, count in enumerate(targets.n_classes):
            classes = kept(_classes_drawn, drawn, targets.values, output)
            totals = summed(_class_totals, drawn, classes, count)
            entries = kept(_weighed_entries, entries, classes, balancing(totals))
        if targets.n_outputs > 1:  # the rules count on the same total in every tree
            scale = float(drawn.weights.sum()) / float(to_host(entries.weights).sum())
            entries = entries._replace(weights=entries.weights * scale)
        return entries

    def _finish(self, tree: Tree) -> Packed:
        problem, rules = self._problem, self._rules
        if problem.model.ccp_alpha:
            tree = Complexity(tree, problem.criterion, False).pruned(problem.model.ccp_alpha)
        is_bounded = rules.extras and rules.extras.features["direction"].any()
        is_merged = rules.n_outputs == 1 and rules.criterion not in UNMERGED_CRITERIA
        tree = problem.targets.among_all_classes(tree)
        return pack(tree, rules.criterion, rules.n_classes > 0, is_merged and not is_bounded)


def _end_to_end(*trees: Entries) -> Entries:
    return Entries(*map(array_module(trees[0].rows).concatenate, zip(*trees, strict=True)))


def _drawn_entries(every_row: Entries, urn: Urn, state: int) -> Entries:
    counts = urn.counts(state)
    rows = urn.xp.flatnonzero(counts > 0)
    return Entries(rows.astype(np.int32), every_row.targets[rows], counts[rows].astype(np.float64))


def _classes_drawn(drawn: Entries, values: Array, output: int) -> Array:
    column = values if values.ndim == 1 else values[:, output]
    classes = column[move(drawn.rows, array_module(values))]
    return move(classes, array_module(drawn.rows)).astype(np.int64)


def _class_totals(drawn: Entries, classes: Array, n_classes: int) -> np.ndarray:
    """Whole numbers add up in any order."""
    if not len(classes):
        return np.zeros(n_classes)
    return to_host(array_module(classes).bincount(classes, drawn.weights, minlength=n_classes))


def _weighed_entries(entries: Entries, classes: Array, factors: np.ndarray) -> Entries:
    return entries._replace(weights=weighed(classes, factors, entries.weights))
