"""Random forests and extremely randomized trees."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from gputree.devices import array_module, to_host
from gputree.engine.records import Array
from gputree.estimators import targets as checks
from gputree.estimators import trees
from gputree.estimators.common import (
    Classifier,
    Regressor,
    by_partition,
    classes_of,
    labels_at,
    log_of,
)
from gputree.estimators.forest_base import BaseForest
from gputree.estimators.targets import Targets

_PARAMETERS = """

    The parameters are scikit-learn's, with these differences.

    Parameters
    ----------
    n_jobs : int or None, default=None
        CPU threads. None and -1 use every core, -2 all but one.
    verbose : int, default=0
        0 shows a long fit's progress on a terminal or in a notebook, 1 always, and -1 never.
    categorical_features, category_penalty, device, max_bins
        As in `DecisionTreeClassifier`.
"""


class ForestClassifier(Classifier, BaseForest):
    _criteria = trees.DecisionTreeClassifier._criteria
    class_weight: dict | list | str | None
    classes_: Any

    def _check_targets(self, y: Any, weights: Array | None, n_rows: int) -> Targets:
        class_weight = self.class_weight
        if class_weight == "balanced_subsample":
            class_weight = None if self.bootstrap else "balanced"
        targets = checks.check_labels(y, weights, n_rows, class_weight, by_weight=True)
        is_multilabel = all(len(own) <= 2 for own in targets.classes)
        if self.oob_score and targets.n_outputs > 1 and not is_multilabel:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: it has several "
                "outputs of more than two classes."
            )
        return targets

    def _score_out_of_bag(self, means: np.ndarray, targets: Targets) -> None:
        shares = means.transpose(0, 2, 1) if self.n_outputs_ > 1 else means[:, 0]
        self.oob_decision_function_ = shares
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        self.oob_score_ = score(to_host(targets.numbers).astype(np.intp), shares.argmax(axis=1))

    @by_partition
    def predict(self, X: Any) -> Array:
        """The class with the highest mean probability. On a tie, the first."""
        best, classes = self._means(X).argmax(axis=2), classes_of(self)
        if self.n_outputs_ == 1:
            return labels_at(classes[0], best[:, 0])
        firsts = np.cumsum(self.n_classes_) - self.n_classes_
        return labels_at(np.concatenate(classes), best + array_module(best).asarray(firsts))

    @by_partition
    def predict_proba(self, X: Any) -> Array:
        """The mean of the trees' probabilities. Several outputs give a list."""
        means = self._means(X)
        shares = [means[:, output, : len(own)] for output, own in enumerate(classes_of(self))]
        return shares if self.n_outputs_ > 1 else shares[0]

    @by_partition
    def predict_log_proba(self, X: Any) -> Array:
        return log_of(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ForestRegressor(Regressor, BaseForest):
    _criteria = trees.DecisionTreeRegressor._criteria
    _check_targets = trees.DecisionTreeRegressor._check_targets

    def _score_out_of_bag(self, means: np.ndarray, targets: Targets) -> None:
        self.oob_prediction_ = means.reshape(targets.values.shape)
        score = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_score_ = score(to_host(targets.values), self.oob_prediction_)

    @by_partition
    def predict(self, X: Any) -> Array:
        """The mean of the trees' predictions."""
        means = self._means(X)
        return means[:, :, 0] if self.n_outputs_ > 1 else means[:, 0, 0]


class RandomForestClassifier(ForestClassifier):
    __doc__ = f"""Classification trees, each on its own draw of rows and features.{_PARAMETERS}"""

    _tree_kind = trees.DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: dict | list | str | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())


class RandomForestRegressor(ForestRegressor):
    __doc__ = f"""Regression trees, each on its own draw of rows.{_PARAMETERS}"""

    _tree_kind = trees.DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    __doc__ = f"""Classification trees whose cuts are the best of a few random ones.{_PARAMETERS}"""

    _tree_kind = trees.ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: dict | list | str | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreesRegressor(ForestRegressor):
    __doc__ = f"""Regression trees whose cuts are the best of a few random ones.{_PARAMETERS}"""

    _tree_kind = trees.ExtraTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())
