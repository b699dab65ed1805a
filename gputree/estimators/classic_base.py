"""What the ID3, C4.5 and C5.0 classifiers share."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from gputree import tables
from gputree.classic.committee import Member, finished, joint_shares, learn_members
from gputree.classic.costs import check_costs, class_factors, without_factors
from gputree.classic.learner import Learner, Pruning, Recipe
from gputree.classic.winnowing import winnow, without
from gputree.devices import array_module, is_on_gpu, to_host
from gputree.engine.classic.records import Method
from gputree.engine.records import ENTROPY, MAX_ROWS, Array
from gputree.estimators import parameters
from gputree.estimators.common import (
    Classifier,
    TableEstimator,
    by_partition,
    labels_at,
    log_of,
    record_classes,
)
from gputree.estimators.explaining import Stump, check_reached, parts_in, split_table
from gputree.estimators.problem import check_limits
from gputree.estimators.targets import Targets, check_labels, check_one_output
from gputree.pruning.pessimism import Confidence
from gputree.pruning.raising import Rows
from gputree.rules.making import Style
from gputree.sketch import tree_of
from gputree.tables.codings import Schema
from gputree.training import Trainer, train
from gputree.tree import Tree

_MANY_CATEGORIES = 0.3  # per case
# In C5.0 a test must gain this share of the bits that name its feature. That starts in tables of
# so many cases, and holds fully in ten times as many. Both give sizes close to those of R's C50.
_NAMING_SHARE, _LENIENT_CASES = 0.6, 1000


class Plan(NamedTuple):
    """An algorithm and its settings."""

    min_cases: float
    is_id3: bool = False
    is_strict: bool = False
    groups: bool = False
    pruning: Pruning = Pruning()
    makes_rules: bool = False
    orders_rules: bool = False
    n_trials: int = 1
    winnows: bool = False
    costs: Any = None


def rows_of(targets: Targets) -> Rows:
    """Weights count cases. Those that average under one are scaled up, or nothing could split."""
    labels = to_host(targets.numbers).astype(np.int64)
    if targets.weights is None:
        return Rows(np.arange(len(labels), dtype=np.int32), labels, np.ones(len(labels)))
    weights = to_host(targets.weights)
    numbers = np.flatnonzero(weights).astype(np.int32)
    return Rows(numbers, labels[numbers], weights[numbers] / min(1.0, weights[numbers].mean()))


def _refuse_sparse(X: Any, model: Any) -> None:
    if sparse.issparse(X):
        raise TypeError(f"{type(model).__name__} takes no sparse X. Convert it with toarray().")


class BaseClassicTree(Classifier, TableEstimator):
    """The base of the three classic classifiers, which is not to be used by itself."""

    _criteria: ClassVar[dict[str, int]] = {}
    _own_checks = parameters.CLASSIC
    classes_: np.ndarray
    class_weight: dict | str | None
    max_depth: int | None
    max_bins: int

    def _plan(self) -> Plan:
        raise NotImplementedError

    def _check_targets(self, y: Any, weights: Array | None, n_rows: int) -> Targets:
        targets = check_labels(y, weights, n_rows, self.class_weight)
        check_one_output(y, targets)
        return targets

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow and prune. A fit that fails or is interrupted leaves the model as it was."""
        return self._all_or_nothing(self._fit, (X, y, sample_weight))

    def _local_settings(self) -> list[str]:
        return [type(self).__name__]

    def _recipe(self, schema: Schema, n_features: int, n_classes: int, cases: float) -> Recipe:
        plan, counts = self._plan(), np.zeros(n_features, np.int64)
        for feature, coding in enumerate(schema):
            counts[feature] = 0 if coding.categories is None else max(1, len(coding.categories))
        check_limits(n_classes, "classes", int(counts.sum()))
        strictness = plan.is_strict * min(1.0, max(0.0, math.log10(cases / _LENIENT_CASES)))
        method = Method(
            n_categories=counts,
            min_cases=float(plan.min_cases),
            by_ratio=int(not plan.is_id3),
            needs_gain=int(not plan.is_id3),
            shares_missing=int(not plan.is_id3),
            groups=int(plan.groups),
            least_bits=round(strictness * _NAMING_SHARE * math.log2(n_features), 6),
            many_categories=float(_MANY_CATEGORIES * cases),
        )
        depth = int(min(self.max_depth or MAX_ROWS, MAX_ROWS))
        return Recipe(method, max(2, n_classes), depth, int(self.max_bins), plan.pruning)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        source, targets = self._accept(X, y, sample_weight)
        _refuse_sparse(source, self)
        plan, rows = self._plan(), rows_of(targets)
        table, schema = self._learn_table(X, source, targets)
        record_classes(self, targets.classes)
        recipe = self._recipe(schema, table.shape[1], len(self.classes_), rows.weights.sum())
        self._costs, factors = None, np.ones(recipe.n_classes)
        if plan.costs is not None:
            self._costs = check_costs(plan.costs, self.classes_)
            factors = class_factors(self._costs, rows) if len(self.classes_) > 1 else factors
        self._factors = factors
        rows, style = rows._replace(weights=rows.weights * factors[rows.labels]), None
        if plan.makes_rules:
            confidence = plan.pruning.confidence or Confidence(1.0, 0.0)
            style = Style(confidence, plan.orders_rules, recipe.method.n_categories, factors)

        def job(trainer: Trainer) -> tuple[list[Member], np.ndarray]:
            learner = Learner(trainer, recipe)
            is_dropped = winnow(learner, rows) if plan.winnows else np.zeros(table.shape[1], bool)
            method = without(recipe.method, is_dropped)
            members = learn_members(learner, rows, method, style, plan.n_trials)
            if len(members) > 1 or plan.makes_rules:
                self._costs = None
            if self._costs is not None:
                members = [Member(without_factors(tree, factors), book) for tree, book in members]
            return finished(learner, members, rows, schema), is_dropped

        where = plan.n_trials + 2 * plan.winnows, self.device, self.n_jobs
        (members, self._is_winnowed), self.device_ = train(job, table, ENTROPY, *where)
        self._trees, self._books = map(list, zip(*members, strict=True))
        self._is_used = np.any([tree.is_used for tree in self._trees], axis=0)
        for book in filter(None, self._books):
            self._is_used |= book.is_used(table.shape[1])

    @property
    def tree_(self) -> Tree:
        """The pruned tree. Among several trials, the first."""
        if "_trees" not in vars(self):
            check_is_fitted(self)
        return self._trees[0]

    def __sklearn_is_fitted__(self) -> bool:
        return "_trees" in vars(self)

    def _fitted_tree(self) -> Tree:
        return self.tree_

    def _encode(self, X: Any) -> Any:
        table = self._encode_table(X, self.tree_.schema, self._is_used)
        _refuse_sparse(table, self)
        return table

    @by_partition
    def predict_proba(self, X: Any) -> Array:
        """The classes' shares in the leaves that each row reaches, or in the votes of its rules."""
        return self._shares(self._encode(X), is_on_gpu(X))

    def _shares(self, table: Any, on_gpu: bool) -> Array:
        members = list(map(Member, self._trees, self._books))
        shares = joint_shares(members, table, on_gpu, self.n_jobs)
        return shares if len(self.classes_) > 1 else shares[:, :1] / shares[:, :1]

    @by_partition
    def predict_log_proba(self, X: Any) -> Array:
        return log_of(self.predict_proba(X))

    @by_partition
    def predict(self, X: Any) -> Array:
        """Each row's most probable class, or its least costly one. On a tie, the first."""
        table, tree = self._encode(X), self.tree_
        # Among categories some row usually stops short of a leaf, and all would go down twice.
        is_plain = self._costs is None and all(own.categories is None for own in tree.schema)
        if self._books == [None] and is_plain and not is_on_gpu(X):
            reached = tree.blend(table, False, self.n_jobs, adds=False)[0]
            if tree.feature[reached].max() < 0:  # each row has one leaf
                return self.classes_[tree.best_class[reached, 0]]
        return labels_at(self.classes_, self.classes_of_shares(self._shares(table, is_on_gpu(X))))

    def classes_of_shares(self, shares: Array) -> Array:
        """The number of the class that each row of shares leads to."""
        if self._costs is None:
            return shares.argmax(axis=1)
        # As a sum in a fixed order: a matrix product's last digits depend on the device.
        savings = array_module(shares).zeros(shares.shape)
        for label, costs in enumerate(array_module(shares).asarray(-self._costs)):
            savings += shares[:, label : label + 1] * costs
        return savings.argmax(axis=1)

    @by_partition
    def apply(self, X: Any) -> Array:
        """Each row's leaf in `tree_`, or the split at which it spreads or stays."""
        table = self._encode(X)
        return self.tree_.blend(table, is_on_gpu(X), self.n_jobs, adds=False)[0]

    def decision_path(self, X: Any) -> Any:
        """A sparse `[row, node]` matrix of the nodes from the root to that of `apply`."""
        return self.tree_.path_matrix(self.apply(X))

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the information that the trees' splits gain."""
        check_is_fitted(self)
        gains = np.sum([tree.compute_feature_importances(False) for tree in self._trees], axis=0)
        return gains / (gains.sum() or 1.0)

    def explain_split(self, node: int, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Each column's best test among the rows that reach a node of `tree_`, as in training.

        The gains are in bits per case, less any penalty. `pandas.DataFrame` takes the result.
        """
        return self._explain(self.tree_, node, X, y, sample_weight)

    def _explain(self, tree: Tree, node: int, X: Any, y: Any, sample_weight: Any) -> Bunch:
        parts = parts_in(tree, node, to_host(self._encode(X)))
        source, targets = self._accept(X, y, sample_weight)
        rows, n_classes = rows_of(targets), len(targets.classes[0])
        weights = rows.weights * parts[rows.numbers]
        if n_classes == len(self._factors):
            weights *= self._factors[rows.labels]
        (inside,) = weights.nonzero()
        own = Rows(rows.numbers[inside], rows.labels[inside], weights[inside])
        check_reached(len(inside), node)

        def fit(feature: int, column: Any) -> Stump:
            is_nominal = self.is_categorical_ is not None and self.is_categorical_[feature]
            table, schema = tables.learn(
                column, np.array([is_nominal]), targets.weighty_rows(), self.n_jobs
            )
            recipe = self._recipe(schema, 1, n_classes, own.weights.sum())._replace(max_depth=1)
            method = recipe.method._replace(by_ratio=0, needs_gain=0)

            def job(trainer: Trainer) -> Stump:
                learner = Learner(trainer, recipe)
                draft = learner.draft(own, method)
                stump = Member(tree_of(draft.sketch(), 1), None)
                (stump,) = finished(learner, [stump], rows, schema)
                return Stump(stump.tree, *draft.branches[["gain", "ratio"]].item(0))

            return train(job, table, ENTROPY, 1, "cpu", self.n_jobs)[0]

        return split_table(self, tree, node, to_host(source), fit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
