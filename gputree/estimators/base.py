"""What the four tree estimators share."""

import copy
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch, metadata_routing
from sklearn.utils.validation import check_is_fitted

from gputree.devices import is_on_gpu, to_host
from gputree.engine.records import Array
from gputree.estimators import parameters
from gputree.estimators.common import TableEstimator, by_partition, record_classes
from gputree.estimators.explaining import Stump, binary_stump, check_reached, path_to, split_table
from gputree.estimators.problem import Problem, row_count
from gputree.estimators.sizing import grow_and_prune
from gputree.estimators.targets import weigh_classes
from gputree.nodes import sums_from_root
from gputree.pruning.complexity import Complexity
from gputree.pruning.cutting import cut_where_no_worse
from gputree.pruning.losses import HeldOut, node_losses
from gputree.pruning.path import NO_COSTS, has_costs
from gputree.tables.vectors import check_weights
from gputree.tree import Tree

NOT_METADATA = {"check_input": metadata_routing.UNUSED}
_FITTED_DEFAULTS: dict[str, Any] = {
    "is_categorical_": None,
    "ccp_alpha_": 0.0,
    "_complexity_table": None,
    "_class_weights": [],
}
_STUMP = {
    "splitter": "best",
    "max_depth": 1,
    "min_samples_split": 2,
    "max_features": None,
    "max_leaf_nodes": None,
    "min_impurity_decrease": 0.0,
    "ccp_alpha": 0.0,
    "ccp_cost": "impurity",
    "device": "cpu",
}


class BaseDecisionTree(MultiOutputMixin, TableEstimator):
    """The base of the four tree estimators, which is not to be used by itself."""

    __metadata_request__fit = NOT_METADATA
    __metadata_request__predict = NOT_METADATA

    _criteria: ClassVar[dict[str, int]]
    tree_: Tree
    n_outputs_: int
    criterion: str
    max_features: float | str | None
    ccp_alpha: float | str
    ccp_cost: str
    _class_weights: list[np.ndarray]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "tree_" in state:
            state = {**_FITTED_DEFAULTS, **state}
        super().__setstate__(state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow and prune the tree. A fit that fails or is interrupted leaves the model as it was.

        With `check_input=False`, the names of the columns are not recorded.
        """
        return self._all_or_nothing(self._fit, (X, y, sample_weight), check_input, True)

    def _local_settings(self) -> list[str]:
        has_folds = isinstance(self.ccp_alpha, str)
        return super()._local_settings() + [f"ccp_alpha={self.ccp_alpha!r}"] * has_folds

    def _fit(self, X: Any, y: Any, sample_weight: Any, check_input: bool, prunes: bool) -> None:
        source, targets = self._accept(X, y, sample_weight)
        table, schema = self._learn_table(X, source, targets, check_input)
        sized, self.device_ = grow_and_prune(Problem(self, table, schema, targets), prunes)
        tree = sized.tree.with_schema(schema) if schema else sized.tree
        self._adopt(targets.among_all_classes(tree), targets.classes, sized.alpha)
        self._complexity_table, self._class_weights = sized.table, targets.class_weights

    def _adopt(self, tree: Tree, classes: list[np.ndarray], alpha: float) -> None:
        """Set the attributes that follow from a tree, which may be one of a forest's."""
        self.__dict__.update(_FITTED_DEFAULTS, tree_=tree, ccp_alpha_=alpha)
        self.n_features_in_, self.n_outputs_ = tree.n_features, tree.n_outputs
        self.max_features_ = parameters.features_per_node(self.max_features, tree.n_features)
        self._record_schema(tree.schema)
        if classes:
            record_classes(self, classes)

    def _held_out_targets(self, y: Any, n_rows: int) -> np.ndarray:
        """`[row, output]` on the host, in the fitted tree's terms."""
        raise NotImplementedError

    def _fitted_tree(self) -> Tree:
        if "tree_" not in vars(self):
            check_is_fitted(self, "tree_")
        return self.tree_

    def _look_up(self, X: Any, check_input: bool, *maps: np.ndarray) -> Array:
        tree = self._fitted_tree()
        table = self._encode_table(X, tree.schema, tree.is_used, check_input)
        return tree.look_up(table, is_on_gpu(X), maps, self.n_jobs)

    @by_partition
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

    def explain_split(self, node: int, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Each column's best split among the rows that reach a node, by the tree's own criterion.

        `pandas.DataFrame` takes the result. A forest's tree does not know its own bootstrap or
        the forest's class weights, so pass those in `sample_weight`.
        """
        tree = self._fitted_tree()
        is_below = sums_from_root(
            tree.parents, np.arange(tree.node_count) == path_to(tree, node)[-1]
        )
        is_inside = is_below[to_host(self.apply(X))] > 0
        source, targets = self._accept(X, y, sample_weight)
        weights = np.ones(len(is_inside)) if targets.weights is None else to_host(targets.weights)
        (rows,), settings = (weights * is_inside).nonzero(), self.get_params()
        check_reached(len(rows), node)
        least = settings["min_weight_fraction_leaf"] * weights.sum() / weights[rows].sum()
        settings.update(
            _STUMP,
            min_samples_leaf=row_count(settings["min_samples_leaf"], len(weights)),
            min_weight_fraction_leaf=min(0.5, float(least)),
            **({"class_weight": None} if "class_weight" in settings else {}),
        )
        own = to_host(targets.values)[rows], None if targets.weights is None else weights[rows]
        directions = settings["monotonic_cst"]

        def fit(feature: int, column: Any) -> Stump:
            is_nominal = self.is_categorical_ is not None and self.is_categorical_[feature]
            stump = type(self)(**settings).set_params(
                categorical_features=[bool(is_nominal)],
                monotonic_cst=None if directions is None else [np.asarray(directions)[feature]],
            )
            return binary_stump(
                stump.fit(nw.to_native(column, pass_through=True), *own, check_input=False).tree_
            )

        return split_table(self, tree, node, to_host(source)[rows], fit)

    def _complexity(self) -> Complexity:
        return Complexity(
            self._fitted_tree(), self._criteria[self.criterion], self.ccp_cost == "error"
        )

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a whole tree. Returns the `ccp_alphas` that prune it, and the `impurities` left."""
        whole = clone(self).set_params(ccp_alpha=0.0)
        whole._all_or_nothing(whole._fit, (X, y, sample_weight), True, False)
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
