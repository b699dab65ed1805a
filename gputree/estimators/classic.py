"""Quinlan's three classifiers."""

import copy
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from gputree import tables
from gputree.classic.learner import Pruning
from gputree.estimators.classic_base import BaseClassicTree, Plan
from gputree.estimators.features import (
    categorical_mask,
    checked_names,
    feature_names,
    refuse_continuous,
)
from gputree.estimators.parameters import is_int
from gputree.pruning.pessimism import confidence_of
from gputree.rules.ruleset import RuleSet
from gputree.tree import Tree

_PARAMETERS = """
    max_depth : int or None, default=None
    class_weight : dict, "balanced" or None, default=None
    device, max_bins, n_jobs
        As in `DecisionTreeClassifier`.
"""
_PRUNED = f"""
    confidence : float in (0, 0.5] or None, default=0.25
        Of error-based pruning: the lower, the smaller the tree. None turns it off.
    min_cases : float, default=2
        The weight that at least two branches of a split must have.
    categorical_features : "from_dtype", array-like of bool, int or str, or None
        By default, a table's text, category and boolean columns.{_PARAMETERS}"""


class ID3Classifier(BaseClassicTree):
    __doc__ = f"""An unpruned tree by information gain, with a branch for each value of a column.

    Parameters
    ----------
    categorical_features : "from_dtype" or array-like of bool, int or str
        Every column is categorical. One that looks continuous is refused unless it is listed here.\
{_PARAMETERS}"""

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        class_weight: dict | str | None = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _plan(self) -> Plan:
        return Plan(min_cases=0.0, is_id3=True)

    def _categorical_mask(self, source: Any) -> np.ndarray:
        names, n_features = tables.names_of(source), source.shape[1]
        listed = categorical_mask(self.categorical_features, names, n_features)
        refuse_continuous(source, np.ones(n_features, bool) if listed is None else ~listed)
        return np.ones(n_features, bool)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


class _PrunedClassifier(BaseClassicTree):
    confidence: float | None
    min_cases: float
    rules: bool

    def _rule_set(self, trial: int, names: Any = None, class_names: Any = None) -> RuleSet:
        schema, book = self.tree_.schema, self._books[trial]
        if book is None:
            raise AttributeError("The model has no rules. Fit it with rules=True.")
        # The copy keeps the rule set true after another fit.
        read = copy.copy(self)._encode
        names, classes = checked_names("feature_names", names, feature_names(self)), self.classes_
        if class_names is not None:
            classes = np.array(checked_names("class_names", class_names, classes), object)
        return RuleSet(book, classes, schema, names, read, self.n_jobs)

    @property
    def rules_(self) -> RuleSet:
        """With `rules=True`, the rule set that predicts. Among several trials, the first."""
        return self._rule_set(0)


class C45Classifier(_PrunedClassifier):
    __doc__ = f"""C4.5, release 8: a pruned tree by gain ratio, or an ordered set of rules.

    Parameters
    ----------
    rules : bool, default=False
        Whether to predict by rules, which are then in `rules_`.
    subtree_raising : bool, default=True
        Whether pruning may put a split's heaviest branch in its place.{_PRUNED}"""

    subtree_raising: bool

    def __init__(
        self,
        *,
        rules: bool = False,
        confidence: float | None = 0.25,
        min_cases: float = 2,
        subtree_raising: bool = True,
        max_depth: int | None = None,
        class_weight: dict | str | None = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _plan(self) -> Plan:
        if self.rules and self.confidence is None:
            raise ValueError("C4.5 prunes its rules by confidence, so rules=True needs one.")
        pruning = Pruning(confidence_of(self.confidence), self.subtree_raising)
        return Plan(self.min_cases, pruning=pruning, makes_rules=self.rules, orders_rules=True)


class C50Classifier(_PrunedClassifier):
    __doc__ = f"""C5.0: C4.5 with smaller trees and rule sets, boosting, winnowing and costs.

    Parameters
    ----------
    trials : int, default=1
        The most trees or rule sets to boost.
    rules : bool, default=False
        Whether to predict by rules, which are then in `rules_`.
    subsets : bool, default=True
        Whether categories may share a branch.
    winnow : bool, default=False
        Whether to drop the columns that a trial on half of the rows can do without.
    costs : array-like of shape (n_classes, n_classes) or None, default=None
        `costs[true, predicted]`, in the order of `classes_`.
    global_pruning : bool, default=True
        Whether a last pass cuts the subtrees that correct the fewest errors.{_PRUNED}"""

    trials: int
    subsets: bool
    winnow: bool
    costs: Any
    global_pruning: bool

    def __init__(
        self,
        *,
        trials: int = 1,
        rules: bool = False,
        subsets: bool = True,
        winnow: bool = False,
        costs: Any = None,
        confidence: float | None = 0.25,
        min_cases: float = 2,
        global_pruning: bool = True,
        max_depth: int | None = None,
        class_weight: dict | str | None = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _plan(self) -> Plan:
        return Plan(
            self.min_cases,
            is_strict=True,
            groups=self.subsets,
            pruning=Pruning(confidence_of(self.confidence), True, self.global_pruning),
            makes_rules=self.rules,
            n_trials=int(self.trials),
            winnows=self.winnow,
            costs=self.costs,
        )

    @property
    def trees_(self) -> list[Tree]:
        """One for each trial. Boosting stops at one that errs on no weight, or on half."""
        return [self.tree_, *self._trees[1:]]

    def explain_split(
        self, node: int, X: Any, y: Any, sample_weight: Any = None, trial: int = 0
    ) -> Bunch:
        """As in the others, for a node of `trees_[trial]`. Boosting's own weights are not kept."""
        if not is_int(trial, 0, len(self.trees_) - 1):
            raise ValueError(
                f"trial must be an int from 0 to {len(self._trees) - 1}. Got {trial!r}."
            )
        return self._explain(self._trees[trial], node, X, y, sample_weight)

    @property
    def rule_sets_(self) -> list[RuleSet]:
        return [self._rule_set(trial) for trial in range(len(self.trees_))]

    @property
    def is_winnowed_(self) -> np.ndarray:
        """Whether winnowing dropped each column."""
        self._fitted_tree()
        return self._is_winnowed
