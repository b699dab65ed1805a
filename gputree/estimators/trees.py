"""The CART estimators, and their extremely randomized versions."""

from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from gputree.devices import to_host
from gputree.engine import records
from gputree.engine.records import Array
from gputree.estimators import targets as checks
from gputree.estimators.base import NOT_METADATA, BaseDecisionTree
from gputree.estimators.common import Classifier, Regressor, by_partition, log_of
from gputree.estimators.targets import Targets
from gputree.pruning.cutting import merge_agreeing_leaves

# The settings under which either estimator grows the default tree of R's rpart.
RPART = MappingProxyType(
    {
        "min_samples_split": 20,
        "min_samples_leaf": 7,
        "max_depth": 30,
        "ccp_alpha": 0.01,
        "ccp_cost": "error",
        "category_penalty": 0.0,
        "ties": "first",
    }
)

_PARAMETERS = """
    splitter, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, \
max_features, max_leaf_nodes, min_impurity_decrease, monotonic_cst
        As in scikit-learn.
    random_state : int, RandomState or None
        Seeds `max_features`, the random splitter and the folds of `ccp_cv`.
    ccp_alpha : float, "cv" or "1se", default=0.0
        The price of a leaf in cost-complexity pruning. "cv" takes the size with the least
        cross-validated error, and "1se" the smallest within one standard error of that.
    categorical_features : "from_dtype", array-like of bool, int or str, or None
        By default, a table's text, category and boolean columns.
    category_penalty : float, default=2.0
        What a column of many categories pays for each when it competes with other columns, in
        the squared error of one row. It keeps identifiers out of the tree. 0 turns it off.
    ccp_cost : {"impurity", "error"}, default="impurity"
        What pruning weighs. "error" is the training error relative to the root's, as in rpart.
    ccp_cv : int, splitter or list of (train, test) rows, default=10
        The folds behind `ccp_alpha="cv"` and `"1se"`.
    ties : {"gap", "first"}, default="gap"
        Among equally good cuts, the one with the widest gap, or that of the first feature drawn.
        The two `ExtraTree` estimators default to "first".
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where `fit` runs. It changes the time, never the tree. Prediction runs where its rows lie.
    max_bins : int, default=255
        Bins per feature in the histograms of large nodes, from 4 to 4095.
    n_jobs : int or None, default=None
        CPU threads. None and -1 use every core, -2 all but one.
"""


class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    __doc__ = f"""A CART classification tree.

    Parameters
    ----------
    criterion : {{"gini", "entropy", "log_loss", "gain_ratio", "error"}}, default="gini"
    class_weight : dict, list of dicts, "balanced" or None, default=None{_PARAMETERS}"""

    __metadata_request__predict_proba = NOT_METADATA

    _criteria: ClassVar[dict[str, int]] = {
        "gini": records.GINI,
        "entropy": records.ENTROPY,
        "log_loss": records.ENTROPY,
        "gain_ratio": records.GAIN_RATIO,
        "error": records.ERROR,
    }
    class_weight: dict | list | str | None
    classes_: Any
    n_classes_: Any

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict | list | str | None = None,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        ccp_cost: str = "impurity",
        ccp_cv: Any = 10,
        ties: str = "gap",
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _check_targets(self, y: Any, weights: Array | None, n_rows: int) -> Targets:
        return checks.check_labels(y, weights, n_rows, self.class_weight)

    def _held_out_targets(self, y: Any, n_rows: int) -> np.ndarray:
        return checks.number_among(
            self.classes_ if self.n_outputs_ > 1 else [self.classes_], y, n_rows
        )

    @by_partition
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Each row's most probable class. On a tie, the first."""
        best = self._fitted_tree().best_class
        if self.n_outputs_ == 1:
            return self._look_up(X, check_input, best[:, 0], self.classes_)
        firsts = np.cumsum(self.n_classes_) - self.n_classes_
        return self._look_up(X, check_input, best + firsts, np.concatenate(self.classes_))

    @by_partition
    def predict_proba(self, X: Any, check_input: bool = True) -> Array:
        """The classes' shares of the weight in each row's leaf. Several outputs give a list."""
        values = self._fitted_tree().value
        if self.n_outputs_ == 1:
            return self._look_up(X, check_input, values[:, 0])
        shares = self._look_up(X, check_input, values)
        return [shares[:, output, :count] for output, count in enumerate(self.n_classes_.tolist())]

    @by_partition
    def predict_log_proba(self, X: Any) -> Array:
        return log_of(self.predict_proba(X))

    def with_merged_leaves(self) -> Self:
        """A copy that predicts the same classes, without the splits that change none."""
        return self._with_tree(merge_agreeing_leaves(self._fitted_tree()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    __doc__ = f"""A CART regression tree.

    Parameters
    ----------
    criterion : {{"squared_error", "absolute_error", "poisson"}}, default="squared_error"\
{_PARAMETERS}"""

    _criteria: ClassVar[dict[str, int]] = {
        "squared_error": records.SQUARED_ERROR,
        "friedman_mse": records.SQUARED_ERROR,
        "absolute_error": records.ABSOLUTE_ERROR,
        "poisson": records.POISSON,
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        ccp_cost: str = "impurity",
        ccp_cv: Any = 10,
        ties: str = "gap",
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _check_targets(self, y: Any, weights: Array | None, n_rows: int) -> Targets:
        targets = checks.check_values(y, weights, n_rows)
        if self.criterion == "poisson":
            checks.check_counts(targets)
        return targets

    def _held_out_targets(self, y: Any, n_rows: int) -> np.ndarray:
        values = to_host(checks.check_values(y, None, n_rows).values).reshape(n_rows, -1)
        if self.criterion == "poisson":
            checks.refuse_negative(values)
        return values

    @by_partition
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The weighted mean of the training targets in each row's leaf, or their median."""
        values = self._fitted_tree().value
        return self._look_up(
            X, check_input, values[:, :, 0] if self.n_outputs_ > 1 else values[:, 0, 0]
        )


class ExtraTreeClassifier(DecisionTreeClassifier):
    """A `DecisionTreeClassifier` that by default tries one random cut in each of a few features."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict | list | str | None = None,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        ccp_cost: str = "impurity",
        ccp_cv: Any = 10,
        ties: str = "first",
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreeRegressor(DecisionTreeRegressor):
    """A `DecisionTreeRegressor` that by default tries one random cut in each feature."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        category_penalty: float = 2.0,
        ccp_cost: str = "impurity",
        ccp_cv: Any = 10,
        ties: str = "first",
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())
