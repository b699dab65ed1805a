"""What the four tree estimators share."""

import copy
import inspect
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, clone
from sklearn.utils import Bunch, metadata_routing
from sklearn.utils.validation import check_is_fitted, validate_data

from gputree import tables
from gputree.devices import is_on_gpu, to_host
from gputree.engine.records import MAX_ROWS, Array
from gputree.estimators import parameters
from gputree.estimators.features import categorical_mask
from gputree.estimators.problem import Problem
from gputree.estimators.sizing import grow_and_prune
from gputree.estimators.targets import Targets, check_weights, weigh_classes
from gputree.pruning.complexity import Complexity
from gputree.pruning.cutting import cut_where_no_worse
from gputree.pruning.losses import HeldOut, node_losses
from gputree.pruning.path import NO_COSTS, has_costs
from gputree.tables.reading import FLOAT_DTYPES
from gputree.tree import Tree

NOT_METADATA = {"check_input": metadata_routing.UNUSED}


def _is_float_matrix(X: Any) -> bool:
    """Those need none of scikit-learn's slow checks."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2
    return is_matrix and X.dtype in FLOAT_DTYPES and X.size > 0 and len(X) <= MAX_ROWS


def _refuse_another_order(expected: list[str], names: list[Any] | None) -> None:
    if names and names != expected and set(names) == set(expected):
        moved = [
            (ours, theirs) for ours, theirs in zip(expected, names, strict=False) if ours != theirs
        ]
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            + "".join(f"- {theirs} stands where {ours} stood\n" for ours, theirs in moved[:10])
        )


class BaseDecisionTree(MultiOutputMixin, BaseEstimator):
    """The base of the four tree estimators, which is not to be used by itself."""

    __metadata_request__fit = NOT_METADATA
    __metadata_request__predict = NOT_METADATA

    _criteria: ClassVar[dict[str, int]]
    tree_: Tree
    n_outputs_: int
    is_categorical_: np.ndarray | None
    criterion: str
    max_features: float | str | None
    categorical_features: Any
    ccp_cost: str
    n_jobs: int | None

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn reads the parameters' names off each class's own `__init__`."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored model takes the default of each parameter that it lacks."""
        listed = inspect.signature(type(self)).parameters.values()
        defaults = {each.name: each.default for each in listed if each.default is not each.empty}
        if "tree_" in state:
            defaults.update(
                is_categorical_=None, ccp_alpha_=0.0, _complexity_table=None, _class_weights=[]
            )
        super().__setstate__({**defaults, **state})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow and prune the tree. A fit that fails or is interrupted leaves the model as it was.

        With `check_input=False`, the names of the columns are not recorded.
        """
        before = dict(vars(self))
        try:
            self._fit(X, y, sample_weight, check_input, prunes=True)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, check_input: bool, prunes: bool) -> None:
        parameters.check_parameters(self)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        source = X if _is_float_matrix(X) else tables.accept(X, self)
        (n_rows, n_features), names = source.shape, tables.names_of(source)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and check_input:
            validate_data(self, X, skip_check_array=True)
        targets = self._check_targets(y, check_weights(sample_weight, n_rows), n_rows)
        has_weight = (
            None
            if targets.weights is None or targets.weights.all()
            else to_host(targets.weights > 0)
        )
        chosen = categorical_mask(self.categorical_features, names, n_features)
        table, schema = tables.learn(source, chosen, has_weight, self.n_jobs)
        sized, self.device_ = grow_and_prune(Problem(self, table, schema, targets), prunes)
        self.tree_ = sized.tree.with_schema(schema) if schema else sized.tree
        self.ccp_alpha_, self._complexity_table = sized.alpha, sized.table
        self.n_features_in_, self.n_outputs_ = n_features, targets.n_outputs
        self.max_features_ = parameters.features_per_node(self.max_features, n_features)
        is_categorical = [coding.categories is not None for coding in schema]
        self.is_categorical_ = np.array(is_categorical) if any(is_categorical) else None
        self._class_weights = targets.class_weights
        self._record_classes(targets)

    def _check_targets(self, y: Any, weights: Array | None, n_rows: int) -> Targets:
        raise NotImplementedError

    def _record_classes(self, targets: Targets) -> None:
        """A regressor has none."""

    def _held_out_targets(self, y: Any, n_rows: int) -> np.ndarray:
        """`[row, output]` on the host, in the fitted tree's terms."""
        raise NotImplementedError

    def _fitted_tree(self) -> Tree:
        if "tree_" not in vars(self):
            check_is_fitted(self, "tree_")
        return self.tree_

    def _look_up(self, X: Any, check_input: bool, *maps: np.ndarray) -> Array:
        tree = self._fitted_tree()
        checks_names = check_input and "feature_names_in_" in vars(self)
        if (
            _is_float_matrix(X)
            and X.shape[1] == tree.n_features
            and not (tree.schema or checks_names)
        ):
            return tree.look_up(X, False, maps, self.n_jobs)
        source = tables.accept(X, self)
        if check_input or source.shape[1] != tree.n_features:
            given = X if hasattr(X, "columns") else source
            if checks_names:
                _refuse_another_order(self.feature_names_in_.tolist(), tables.names_of(source))
            validate_data(self, given, reset=False, skip_check_array=True)
        table = tables.encode(source, tree.schema, tree.is_used, self.n_jobs)
        return tree.look_up(table, is_on_gpu(X), maps, self.n_jobs)

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The number of each row's leaf. With `check_input=False`, columns count by position."""
        return self._look_up(X, check_input)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse `[row, node]` matrix of the nodes that each row passes."""
        return self._fitted_tree().path_matrix(self.apply(X, check_input))

    def get_depth(self) -> int:
        return self._fitted_tree().max_depth

    def get_n_leaves(self) -> int:
        return self._fitted_tree().n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the tree's whole decrease in weighted impurity."""
        return self._fitted_tree().compute_feature_importances()

    def _complexity(self) -> Complexity:
        return Complexity(
            self._fitted_tree(), self._criteria[self.criterion], self.ccp_cost == "error"
        )

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a whole tree. Returns the `ccp_alphas` that prune it, and the `impurities` left."""
        whole = clone(self)
        whole._fit(X, y, sample_weight, check_input=True, prunes=False)
        return whole._complexity().path()

    @property
    def complexity_table_(self) -> Bunch:
        """Columns with a row for each size, smallest first. `pandas.DataFrame` takes them."""
        if not has_costs(self._fitted_tree()):
            raise AttributeError(f"There is no complexity table: {NO_COSTS}")
        return self._complexity_table or self._complexity().table(self.ccp_alpha_)

    def _with_tree(self, tree: Tree) -> Self:
        model = copy.copy(self)
        model.tree_, model._complexity_table = tree, None
        return model

    def pruned_on(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy without the splits that do not lower the error on these held-out rows.

        Their classes have the weights that they had in training.
        """
        leaves = to_host(self.apply(X))
        targets = self._held_out_targets(y, len(leaves))
        if targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.shape[1]} outputs, and the model {self.n_outputs_}.")
        weights = to_host(
            check_weights(1.0 if sample_weight is None else sample_weight, len(leaves))
        )
        factors = [np.append(own, 1.0) for own in self._class_weights]  # the last for a new class
        rows = HeldOut(leaves, targets, weigh_classes(factors, list(targets.T), weights))
        losses, _ = node_losses(self.tree_, self._criteria[self.criterion], rows)
        return self._with_tree(cut_where_no_worse(self.tree_, losses))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
