"""The two CART estimators."""

from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from gputree.cpu import predict as cpu_predict
from gputree.devices import array_module, fit_tree, is_on_gpu, to_host
from gputree.engine.records import ENTROPY, GINI, SQUARED_ERROR, Array, Entries, Rules
from gputree.estimators import inputs, parameters
from gputree.grow import Growth
from gputree.tree import Tree

_PARAMETERS = """
    max_depth, min_samples_split, min_samples_leaf, max_features, max_leaf_nodes, \
min_impurity_decrease
        As in scikit-learn.
    random_state : int, RandomState or None
        Seeds the features that `max_features` draws. Nothing else is random.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where `fit` runs. It changes the time, never the tree. Prediction runs where its rows lie.
    max_bins : int, default=255
        Bins per feature in the histograms of large nodes, from 4 to 4095.
    n_jobs : int or None, default=None
        CPU threads. None and -1 use every core, -2 all but one.
"""


class _DecisionTree(BaseEstimator):
    _criteria: ClassVar[dict[str, int]]
    tree_: Tree
    max_features: float | str | None
    device: str
    n_jobs: int | None

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn reads the parameters' names off each class's own `__init__`."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A fit that fails or is interrupted leaves the model as it was."""
        parameters.check_parameters(self)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        before = dict(vars(self))
        try:
            X = inputs.check_table(self, X, fitting=True)
            self._fit(X, y, inputs.check_weights(sample_weight, len(X)))
        except BaseException:
            self.__dict__ = before
            raise
        self.n_outputs_ = 1
        self.max_features_ = parameters.features_per_node(self.max_features, X.shape[1])
        return self

    def _fit(self, X: Array, y: Any, weights: Array | None) -> None:
        raise NotImplementedError

    def _grow(self, X: Array, targets: Array, weights: Array | None, n_classes: int) -> None:
        def prepare(xp: ModuleType) -> tuple[Entries, Rules, Growth]:
            entries = inputs.make_entries(targets, weights, xp)
            weighted = weights is not None
            return entries, *parameters.settings_for(self, X.shape, entries, n_classes, weighted)

        self.tree_, self.device_ = fit_tree(X, prepare, self.device, self.n_jobs)

    def _fitted_tree(self) -> Tree:
        if "tree_" not in vars(self):
            check_is_fitted(self, "tree_")
        return self.tree_

    def _look_up(self, X: Any, *maps: np.ndarray) -> Array:
        tree = self._fitted_tree()
        X = inputs.check_table(self, X, fitting=False)
        if not is_on_gpu(X):
            return cpu_predict.look_up(tree, X, maps, self.n_jobs)
        from gputree.kernels import predict as cuda_predict

        return cuda_predict.look_up(tree, X, maps)

    def apply(self, X: Any) -> Array:
        """The number of each row's leaf."""
        return self._look_up(X)

    def get_depth(self) -> int:
        return self._fitted_tree().max_depth

    def get_n_leaves(self) -> int:
        return self._fitted_tree().n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the tree's whole decrease in weighted impurity."""
        return self._fitted_tree().compute_feature_importances()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class DecisionTreeClassifier(ClassifierMixin, _DecisionTree):
    __doc__ = f"""A CART classification tree.

    Parameters
    ----------
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"{_PARAMETERS}"""

    _criteria: ClassVar[dict[str, int]] = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _fit(self, X: Array, y: Any, weights: Array | None) -> None:
        self.classes_, numbers = inputs.check_labels(y, len(X))
        self.n_classes_ = len(self.classes_)
        has_weight = np.ones(self.n_classes_, bool)
        if weights is not None:  # a class seen only in weightless rows must not affect the search
            has_weight, numbers = inputs.drop_weightless_classes(numbers, weights, self.n_classes_)
        self._grow(X, numbers, weights, int(np.count_nonzero(has_weight)))
        if not has_weight.all():
            self.tree_ = self.tree_.with_classes(has_weight)

    def predict(self, X: Any) -> Array:
        """Each row's most probable class. On a tie, the first."""
        return self._look_up(X, self._fitted_tree().best_class, self.classes_)

    def predict_proba(self, X: Any) -> Array:
        """The classes' shares of the training weight in each row's leaf."""
        return self._look_up(X, self._fitted_tree().nodes.values)

    def predict_log_proba(self, X: Any) -> Array:
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return array_module(shares).log(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows predicted right."""
        return accuracy_score(
            to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight)
        )


class DecisionTreeRegressor(RegressorMixin, _DecisionTree):
    __doc__ = f"""A CART regression tree.

    Parameters
    ----------
    criterion : {{"squared_error"}}, default="squared_error"{_PARAMETERS}"""

    _criteria: ClassVar[dict[str, int]] = {"squared_error": SQUARED_ERROR}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _fit(self, X: Array, y: Any, weights: Array | None) -> None:
        self._grow(X, inputs.check_targets(y, len(X)), weights, n_classes=0)

    def predict(self, X: Any) -> Array:
        """The weighted mean of the training targets in each row's leaf."""
        return self._look_up(X, self._fitted_tree().nodes.values[:, 0])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        return r2_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))
