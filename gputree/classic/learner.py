"""One classic tree, from its rows to its pruned form."""

from typing import Any, NamedTuple, cast

import numpy as np

from gputree.backend import Device
from gputree.cpu.taking import take_columns
from gputree.devices import move, to_host
from gputree.engine.classic.records import Method
from gputree.engine.fixed_point import weight_scale
from gputree.engine.records import ENTROPY, FEATURE, Entries, Extras, Rules
from gputree.engine.table import as_table
from gputree.grow import Growth
from gputree.grow.draft import Draft
from gputree.grow.generations import grow_classic
from gputree.pruning.pessimism import Confidence
from gputree.pruning.raising import Rows, prune_by_errors
from gputree.pruning.training_errors import collapse, merge_sibling_leaves, prune_globally
from gputree.sketch import tree_of
from gputree.training import Trainer
from gputree.tree import Tree
from gputree.workers import Workers, spans_by

_THREADED_ROWS = 4096


class Pruning(NamedTuple):
    confidence: Confidence | None = None
    raises: bool = False
    is_global: bool = False


class Recipe(NamedTuple):
    method: Method
    n_classes: int
    max_depth: int
    n_bins: int
    pruning: Pruning


class Learner:
    """Pruning reads the table on the host, wherever the trees are grown."""

    def __init__(self, trainer: Trainer, recipe: Recipe) -> None:
        self.recipe, self.workers, self._trainer = recipe, trainer.workers, trainer
        self.X: Any = to_host(trainer.X)
        self.table, self._n_categories = as_table(self.X), recipe.method.n_categories

    def _rules(self, rows: Rows) -> Rules:
        features = np.zeros(len(self._n_categories), FEATURE)
        features["n_categories"] = self._n_categories
        extras = Extras(features, np.zeros((1, 1)), np.array([self.recipe.n_classes]), 0.0)
        return Rules(
            criterion=ENTROPY,
            n_classes=self.recipe.n_classes,
            n_outputs=1,
            weighted=int((rows.weights != 1).any()),
            are_counts=0,
            n_features=len(features),
            max_features=len(features),
            is_shuffled=0,
            n_drawn=0,
            max_depth=self.recipe.max_depth,
            min_split=2,
            min_leaf=1,
            min_gain=0.0,
            target_unit=1.0,
            weight_scale=weight_scale(len(rows.numbers)),
            is_random=0,
            first_wins=1,
            extras=extras if self._n_categories.any() else (),
        )

    def draft(self, rows: Rows, method: Method) -> Draft:
        rules, (backend, xp, *_) = self._rules(rows), self._trainer
        weights = rows.weights.copy() if rules.weighted else np.ones(1)
        entries = rows.numbers.astype(np.int32), rows.labels.astype(float), weights
        backend.start(Entries(*(move(array, xp) for array in entries)), rules)
        extent = float(rows.labels.min()), float(rows.labels.max()), float(weights.max()), 0
        growth = Growth([len(rows.numbers)], [extent], [0], self.recipe.n_bins, None)
        sized = self.table, self.X.shape[0], float(np.median(weights))
        return grow_classic(cast(Device, backend), rules, method, growth, *sized, self.workers)

    def grown(self, rows: Rows, method: Method) -> Tree:
        """`method` is the recipe's, with any changes for this tree."""
        tree = tree_of(self.draft(rows, method).sketch(), self.X.shape[1])
        return collapse(tree) if method.needs_gain else tree

    def pruned(self, tree: Tree, rows: Rows) -> Tree:
        pruning, groups = self.recipe.pruning, bool(self.recipe.method.groups)
        if pruning.confidence:
            settings = pruning.confidence, pruning.raises, self._n_categories, groups
            tree = prune_by_errors(tree, self.table, rows, *settings, self.workers)
        tree = prune_globally(tree) if pruning.is_global else tree
        return merge_sibling_leaves(tree) if groups else tree

    def lower_thresholds(self, tests: np.ndarray, rows: Rows) -> None:
        """Make each of some ROUTEs' thresholds the largest training value that it lets through."""
        cuts = np.flatnonzero((tests["feature"] >= 0) & ~np.isnan(tests["threshold"]))
        cuts = cuts[np.argsort(tests["feature"][cuts], kind="stable")]
        features = tests["feature"][cuts]

        def lower(span: slice) -> None:
            own, feature = cuts[span], features.item(span.start)
            (values,) = take_columns(self.X, rows.numbers, slice(feature, feature + 1))
            values.sort()
            places = np.searchsorted(values.astype(float), tests["threshold"][own], "right")
            tests["threshold"][own] = values[places - 1] + 0.0

        workers = self.workers if len(rows.numbers) > _THREADED_ROWS else Workers(1)
        workers.run(lower, spans_by(features) if len(cuts) else [])
