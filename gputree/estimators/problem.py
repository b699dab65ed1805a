"""One fit's checked data and parameters, in the engine's terms."""

import math
import sys
from numbers import Integral
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gputree.devices import to_host
from gputree.engine.fixed_point import target_unit, weight_scale
from gputree.engine.records import MAX_ROWS, PLAIN_CRITERIA, SQUARED_ERROR, Entries, Extras, Rules
from gputree.estimators.features import describe_features
from gputree.estimators.parameters import features_per_node
from gputree.estimators.targets import Targets, make_entries
from gputree.grow import Growth
from gputree.spread import each, kept
from gputree.sums import total
from gputree.tables.codings import Schema
from gputree.training import Trainer
from gputree.tree import Tree

MAX_SUMS = 2**16  # classes of all outputs together, or targets
MAX_TALLY_CELLS = 2**28  # all features' categories, times that number
COUNTED_DRAWS_RATIO = 3  # of features to draws, from which histograms hold only the draws
_GAIN_TOLERANCE = 1e-6  # a gain equal to the limit passes, though its targets were rounded

type Extent = tuple[float, float, float, int]  # see `records.EXTENT`


class Load(NamedTuple):
    """What the rules must know of a tree's rows, or of any tree's in a forest."""

    n_rows: int  # with those that have no weight
    n_entries: int  # at most; in a bootstrap, also no fewer than its draws
    weight: float
    extent: Extent
    are_counts: bool


def check_limits(n_sums: int, what: str, n_categories: int) -> None:
    if n_sums > MAX_SUMS:
        raise ValueError(f"y has {n_sums:,} {what}, and the limit is {MAX_SUMS:,}.")
    if n_sums * n_categories > MAX_TALLY_CELLS:
        raise ValueError(
            f"X has {n_categories:,} categories and y has {n_sums:,} {what}. The limit on "
            f"their product is {MAX_TALLY_CELLS:,}. Drop the columns that only identify rows."
        )


def _measure(entries: Entries) -> tuple[int, float, float, float]:
    if not len(entries.rows):  # on one worker of a cluster
        return 0, math.inf, -math.inf, 0.0
    low, high = float(entries.targets.min()), float(entries.targets.max())
    return len(entries.rows), low, high, float(entries.weights.max())


class Problem:
    def __init__(
        self, model: Any, X: Any, schema: Schema, targets: Targets, bootstraps: bool = False
    ) -> None:
        """`model` is a tree estimator, or the pattern for a forest's trees."""
        self.model, self.X, self.targets = model, X, targets
        self.criterion: int = model._criteria[model.criterion]
        n_features = X.shape[1]
        self._n_classes = targets.n_classes
        self._max_features = min(n_features, features_per_node(model.max_features, n_features))
        self._is_weighted = bootstraps or targets.weights is not None
        self._seed = 0
        self._is_drawn = self._max_features < n_features or model.splitter == "random"
        if self._is_drawn:
            self._seed = int(check_random_state(model.random_state).randint(2**63, dtype=np.int64))
        self._max_leaves = model.max_leaf_nodes and min(int(model.max_leaf_nodes), MAX_ROWS)
        features = describe_features(model, schema, X.shape, targets)
        n_sums, what = sum(self._n_classes), "classes" if self._n_classes else "outputs"
        check_limits(n_sums or targets.n_outputs, what, int(features["n_categories"].sum()))
        self._extras = self._extras_for(features)

    def _extras_for(self, features: np.ndarray) -> Extras | tuple[()]:
        model, targets = self.model, self.targets
        if not (
            self.criterion not in PLAIN_CRITERIA
            or targets.n_outputs > 1
            or model.splitter == "random"
            or (model.min_weight_fraction_leaf and self._is_weighted)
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
        entries = kept(make_entries, self.targets, rows, trainer.xp)
        load = self.load_of(entries, self.X.shape[0] if rows is None else len(rows))
        growth = self.growth([load.n_entries], [load.extent], [self._seed])
        return trainer.grow(entries, self.rules(load), growth)[0]

    def growth(self, sizes: list[int], extents: list[Extent], seeds: list[int]) -> Growth:
        return Growth(sizes, extents, seeds, int(self.model.max_bins), self._max_leaves)

    def load_of(self, entries: Entries, n_rows: int) -> Load:
        model, (n_entries, extent) = self.model, self.measure(entries)
        weight = float(n_entries)
        is_needed = model.min_weight_fraction_leaf or model.min_impurity_decrease
        if is_needed and self.targets.weights is not None:
            weight = total(kept(attrgetter("weights"), entries))
        return Load(n_rows, n_entries, weight, extent, False)

    def measure(self, entries: Entries) -> tuple[int, Extent]:
        """How many there are, and their extent."""
        sizes, lows, highs, heaviest = zip(*each(_measure, entries), strict=True)
        if self.targets.n_outputs == 1:
            return sum(sizes), (min(lows), max(highs), max(heaviest), 0)
        rows = to_host(entries.rows)
        outputs = self.targets.values[rows].astype(float, copy=False)
        with np.errstate(over="ignore"):
            reach = min(float(np.abs(outputs - outputs[0]).max()), sys.float_info.max)
        return len(rows), (-reach, reach, heaviest[0], int(rows[0]))

    def _n_drawn(self) -> int:
        """Counting only the drawn features forgoes subtraction, and tallies all categories."""
        tallied = np.count_nonzero(self._extras.features["n_categories"]) if self._extras else 0
        is_quicker = COUNTED_DRAWS_RATIO * (self._max_features + tallied) <= self.X.shape[1]
        return self._max_features if is_quicker and self.targets.n_outputs == 1 else 0

    def rules(self, load: Load) -> Rules:
        model, extras, is_weighted = self.model, self._extras, self._is_weighted
        n_rows, weight, n_features = load.n_rows, load.weight, self.X.shape[1]
        min_leaf, min_weight = (
            row_count(model.min_samples_leaf, n_rows),
            model.min_weight_fraction_leaf * weight,
        )
        if not is_weighted:
            min_leaf = max(min_leaf, math.ceil(min_weight))
        elif extras:
            extras = extras._replace(min_weight=float(min_weight))
        unit = 1.0 if self._n_classes else target_unit(*load.extent[:2])
        decrease = float(model.min_impurity_decrease) * self.targets.n_outputs / unit
        if self.criterion == SQUARED_ERROR:
            decrease /= unit
        return Rules(
            criterion=self.criterion,
            n_classes=sum(self._n_classes),
            n_outputs=self.targets.n_outputs,
            weighted=int(is_weighted),
            are_counts=int(load.are_counts),
            n_features=n_features,
            max_features=self._max_features,
            is_shuffled=int(self._is_drawn),
            n_drawn=self._n_drawn(),
            max_depth=int(min(model.max_depth or MAX_ROWS, (self._max_leaves or MAX_ROWS) - 1)),
            min_split=max(row_count(model.min_samples_split, n_rows), 2 * min_leaf),
            min_leaf=min_leaf,
            min_gain=weight * decrease * (1 - _GAIN_TOLERANCE),
            target_unit=unit,
            weight_scale=weight_scale(load.n_entries),
            is_random=int(model.splitter == "random"),
            first_wins=int(model.ties == "first"),
            extras=extras,
        )


def row_count(setting: Any, n_rows: int) -> int:
    return min(
        MAX_ROWS, int(setting) if isinstance(setting, Integral) else math.ceil(setting * n_rows)
    )
