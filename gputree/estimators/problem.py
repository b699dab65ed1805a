"""One fit's checked data and parameters, in the engine's terms."""

import math
import sys
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gputree.devices import to_host
from gputree.engine.fixed_point import target_unit, weight_scale
from gputree.engine.records import MAX_ROWS, PLAIN_CRITERIA, SQUARED_ERROR, Entries, Extras, Rules
from gputree.estimators.features import describe_features
from gputree.estimators.parameters import features_per_node
from gputree.estimators.targets import Targets, make_entries
from gputree.grow import Growth
from gputree.tables.codings import Schema
from gputree.training import Trainer
from gputree.tree import Tree

MAX_SUMS = 2**16  # classes of all outputs together, or targets
MAX_TALLY_CELLS = 2**28  # all features' categories, times that number
_GAIN_TOLERANCE = 1e-6  # a gain equal to the limit passes, though its targets were rounded


class Problem:
    def __init__(self, model: Any, X: Any, schema: Schema, targets: Targets) -> None:
        self.model, self.X, self.targets = model, X, targets
        self.criterion: int = model._criteria[model.criterion]
        n_features = X.shape[1]
        self._n_classes = targets.n_classes
        self._max_features = min(n_features, features_per_node(model.max_features, n_features))
        self._seed = 0
        if self._max_features < n_features or model.splitter == "random":
            self._seed = int(check_random_state(model.random_state).randint(2**63, dtype=np.int64))
        features = describe_features(model, schema, X.shape, targets)
        self._check_limits(int(features["n_categories"].sum()) if schema else 0)
        self._extras = self._extras_for(features)

    def _check_limits(self, n_categories: int) -> None:
        n_sums = sum(self._n_classes) or self.targets.n_outputs
        what = "classes" if self._n_classes else "outputs"
        if n_sums > MAX_SUMS:
            raise ValueError(f"y has {n_sums:,} {what}, and the limit is {MAX_SUMS:,}.")
        if n_sums * n_categories > MAX_TALLY_CELLS:
            raise ValueError(
                f"X has {n_categories:,} categories and y has {n_sums:,} {what}. The limit on "
                f"their product is {MAX_TALLY_CELLS:,}. Drop the columns that only identify rows."
            )

    def _extras_for(self, features: np.ndarray) -> Extras | tuple[()]:
        model, targets = self.model, self.targets
        if not (
            self.criterion not in PLAIN_CRITERIA
            or targets.n_outputs > 1
            or model.splitter == "random"
            or (model.min_weight_fraction_leaf and targets.weights is not None)
            or features.view(np.int64).any()
        ):
            return ()
        class_ends, outputs = np.cumsum(self._n_classes or [0]), np.zeros((1, 1))
        if targets.n_outputs > 1:
            outputs = np.ascontiguousarray(
                targets.values + (class_ends - (self._n_classes or 0.0)), float
            )
        return Extras(features, outputs, class_ends, 0.0)

    def grow(self, trainer: Trainer, rows: np.ndarray | None = None) -> Tree:
        """A whole tree, on all rows or on some that have weight."""
        model, entries = self.model, make_entries(self.targets, rows, trainer.xp)
        extent = self._extent(entries)
        max_leaves = model.max_leaf_nodes and min(int(model.max_leaf_nodes), MAX_ROWS)
        growth = Growth(len(entries.rows), extent, self._seed, int(model.max_bins), max_leaves)
        n_rows = self.X.shape[0] if rows is None else len(rows)
        return trainer.grow(entries, self._rules(entries, growth, n_rows), growth)

    def _extent(self, entries: Entries) -> tuple[float, float, float, int]:
        heaviest = float(entries.weights.max())
        if self.targets.n_outputs == 1:
            return float(entries.targets.min()), float(entries.targets.max()), heaviest, 0
        rows = to_host(entries.rows)
        outputs = self.targets.values[rows].astype(float, copy=False)
        with np.errstate(over="ignore"):
            reach = min(float(np.abs(outputs - outputs[0]).max()), sys.float_info.max)
        return -reach, reach, heaviest, int(rows[0])

    def _rules(self, entries: Entries, growth: Growth, n_rows: int) -> Rules:
        model, extras, is_weighted = self.model, self._extras, self.targets.weights is not None
        weight = float(growth.n_entries)
        if is_weighted and (model.min_weight_fraction_leaf or model.min_impurity_decrease):
            weight = float(to_host(entries.weights).sum())
        min_leaf, min_weight = (
            _row_count(model.min_samples_leaf, n_rows),
            model.min_weight_fraction_leaf * weight,
        )
        if not is_weighted:
            min_leaf = max(min_leaf, math.ceil(min_weight))
        elif extras:
            extras = extras._replace(min_weight=float(min_weight))
        unit = 1.0 if self._n_classes else target_unit(*growth.extent[:2])
        decrease = float(model.min_impurity_decrease) * self.targets.n_outputs / unit
        if self.criterion == SQUARED_ERROR:
            decrease /= unit
        return Rules(
            criterion=self.criterion,
            n_classes=sum(self._n_classes),
            n_outputs=self.targets.n_outputs,
            weighted=int(is_weighted),
            n_features=self.X.shape[1],
            max_features=self._max_features,
            max_depth=int(min(model.max_depth or MAX_ROWS, (growth.max_leaves or MAX_ROWS) - 1)),
            min_split=max(_row_count(model.min_samples_split, n_rows), 2 * min_leaf),
            min_leaf=min_leaf,
            min_gain=weight * decrease * (1 - _GAIN_TOLERANCE),
            target_unit=unit,
            weight_scale=weight_scale(growth.n_entries),
            is_random=int(model.splitter == "random"),
            first_wins=int(model.ties == "first"),
            extras=extras,
        )


def _row_count(setting: Any, n_rows: int) -> int:
    return min(
        MAX_ROWS, int(setting) if isinstance(setting, Integral) else math.ceil(setting * n_rows)
    )
