"""What the four forest estimators share."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gputree.devices import array_module, is_on_gpu, to_host
from gputree.engine.records import MAX_ROWS, Array
from gputree.estimators import parameters
from gputree.estimators.base import BaseDecisionTree
from gputree.estimators.common import (
    TableEstimator,
    by_partition,
    classes_of,
    record_classes,
    refuse_other_classes,
)
from gputree.estimators.planting import Packed, Planting
from gputree.estimators.problem import Problem
from gputree.estimators.targets import Targets
from gputree.forests.bootstrap import Bootstrap, make_bootstrap
from gputree.forests.forest import Addition, Forest
from gputree.forests.out_of_bag import out_of_bag_means
from gputree.grove import empty_grove, join_ensembles
from gputree.progress import progress
from gputree.sums import total
from gputree.tables import levels
from gputree.tables.codings import Schema
from gputree.training import Trainer, train
from gputree.tree import look_up

_TREE_PARAMETERS = (
    *("criterion", "max_depth", "min_samples_split", "min_samples_leaf"),
    *("min_weight_fraction_leaf", "max_features", "max_leaf_nodes", "min_impurity_decrease"),
    *("ccp_alpha", "monotonic_cst", "categorical_features", "category_penalty"),
    *("device", "max_bins", "n_jobs"),
)
_MAX_SAMPLES_RULE = "A float is a share of the total weight, and an int is a count."
_SHARED = "device_", "feature_names_in_"
_OUT_OF_BAG = "oob_score_", "oob_decision_function_", "oob_prediction_"


class Estimators(Sequence):
    """A forest's trees as fitted estimators. Each is made when it is first asked for."""

    def __init__(self, model: "BaseForest") -> None:
        self._forest, self._kind, self._classes = model._forest, model._tree_kind, classes_of(model)
        self._shared = {name: vars(model)[name] for name in _SHARED if name in vars(model)}
        self._origins = model._forest.origins()
        self._made: dict[int, BaseDecisionTree] = {}

    def __len__(self) -> int:
        return len(self._forest)

    def __getitem__(self, index: Any) -> Any:
        number = range(len(self))[index]
        if isinstance(number, range):
            return [self[each] for each in number]
        if number not in self._made:
            fit, state = self._origins[number]
            model = self._kind(**fit.parameters, random_state=state)
            model._adopt(self._forest.tree(number), self._classes, fit.parameters["ccp_alpha"])
            model.__dict__.update(self._shared)
            self._made[number] = model
        return self._made[number]

    def __repr__(self) -> str:
        return f"<{len(self)} fitted {self._kind.__name__}s>"


class BaseForest(MultiOutputMixin, TableEstimator):
    """The base of the four forests, which is not to be used by itself."""

    _own_checks = parameters.FORESTS
    _tree_kind: ClassVar[type[BaseDecisionTree]]
    _forest: Forest
    estimator_params = (*_TREE_PARAMETERS, "random_state")
    n_estimators: int
    bootstrap: bool
    oob_score: bool | Callable[..., float]
    max_samples: float | None
    random_state: Any
    verbose: int
    warm_start: bool

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: kept for name, kept in super().__getstate__().items() if name != "_estimators"
        }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. A fit that fails or is interrupted leaves the model as it was.

        With `bootstrap`, rows are drawn in proportion to their weights.
        """
        return self._all_or_nothing(self._fit, (X, y, sample_weight))

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        source, targets = self._accept(X, y, sample_weight)
        bootstrap = self._bootstrap_for(targets)
        earlier = vars(self).get("_forest") if self.warm_start else None
        if earlier:
            self._check_warm_start(earlier, targets)
            table, schema = self._relearn_table(X, source, targets, earlier.grove.schema)
        else:
            table, schema = self._learn_table(X, source, targets)
        for name in ("_estimators", *_OUT_OF_BAG):
            self.__dict__.pop(name, None)
        # A warm start draws the seeds that one fit would have.
        states = check_random_state(self.random_state).randint(MAX_ROWS, size=self.n_estimators)
        settings = {name: getattr(self, name) for name in _TREE_PARAMETERS} | {"ties": "first"}
        fit = Addition(settings, bootstrap, table.shape[0], states[len(earlier or ()) :].tolist())
        self.estimator_, self.n_outputs_ = self._tree_kind(**settings), targets.n_outputs
        if targets.classes:
            record_classes(self, targets.classes)
        if fit.states:
            self._forest = self._with_trees(earlier, fit, table, schema, targets)
        if self.oob_score:
            self._score_out_of_bag(out_of_bag_means(self._forest, table, self.n_jobs), targets)

    def _local_settings(self) -> list[str]:
        return super()._local_settings() + ["oob_score"] * bool(self.oob_score)

    def _bootstrap_for(self, targets: Targets) -> Bootstrap | None:
        if not self.bootstrap:
            if self.max_samples is not None:
                raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
            if self.oob_score:
                raise ValueError("Out of bag estimation only available if bootstrap=True.")
            return None
        n_rows, weights, n_draws = len(targets.values), to_host(targets.weights), self.max_samples
        if n_draws is None:
            n_draws = n_rows
        elif not isinstance(n_draws, Integral):
            n_draws = n_draws * (n_rows if weights is None else total(weights))
            if n_draws < min(n_rows, max(10, n_rows ** (1 / 3))):
                warnings.warn(
                    f"max_samples={self.max_samples!r} gives a low number of bootstrap samples: "
                    f"{max(1, int(n_draws))}. {_MAX_SAMPLES_RULE}",
                    stacklevel=5,
                )
        if n_draws > MAX_ROWS:
            raise ValueError(
                f"max_samples={self.max_samples!r} asks for {n_draws:.3g} draws, and the limit is "
                f"{MAX_ROWS:,}. {_MAX_SAMPLES_RULE}"
            )
        return make_bootstrap(n_rows, max(1, int(n_draws)), weights)

    def _check_warm_start(self, earlier: Forest, targets: Targets) -> None:
        if self.n_estimators < len(earlier):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(earlier)} when warm_start=True."
            )
        if targets.n_outputs != self.n_outputs_:
            raise ValueError(f"y has {targets.n_outputs} outputs, and the model {self.n_outputs_}.")
        refuse_other_classes(classes_of(self), targets.classes)
        if self.n_estimators == len(earlier):
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=5)

    def _with_trees(
        self, earlier: Forest | None, fit: Addition, table: Any, schema: Schema, targets: Targets
    ) -> Forest:
        problem = Problem(
            self._tree_kind(**fit.parameters, random_state=0),
            table,
            schema,
            targets,
            self.bootstrap,
        )
        balances = self.bootstrap and vars(self).get("class_weight") == "balanced_subsample"

        def job(trainer: Trainer) -> list[Packed]:
            with progress(len(fit.states), "tree", self.verbose) as advance:
                return Planting(problem, trainer, fit.bootstrap, balances).grow(fit.states, advance)

        packed, self.device_ = train(
            job, table, problem.criterion, len(fit.states), self.device, self.n_jobs
        )
        parts, remainders = map(list, zip(*packed, strict=True))
        n_classes = [len(own) for own in targets.classes] or [1] * targets.n_outputs
        base = np.zeros(len(n_classes) * max(n_classes))
        before = earlier or Forest(empty_grove(base, table.shape[1], schema), [], [], n_classes)
        if levels.has_levels(schema):
            parts = [join_ensembles(parts)]
            schema = levels.narrow(parts[0].routes, schema)
        grove = before.grove.extended(parts, schema)
        return Forest(grove, before.remainders + remainders, [*before.fits, fit], n_classes)

    def _score_out_of_bag(self, means: np.ndarray, targets: Targets) -> None:
        raise NotImplementedError

    def _fitted_forest(self) -> Forest:
        if "_forest" not in vars(self):
            check_is_fitted(self, "_forest")
        return self._forest

    def _encoded(self, X: Any) -> Any:
        grove = self._fitted_forest().grove
        return self._encode_table(X, grove.schema, grove.is_used)

    def _means(self, X: Any) -> Array:
        """`[row, output, class]`: the mean of the trees' values."""
        table, forest = self._encoded(X), self._forest
        sums = forest.grove.sums(table, is_on_gpu(X), self.n_jobs)
        sums /= len(forest)
        return sums.reshape(len(sums), self.n_outputs_, -1)

    @cached_property
    def _estimators(self) -> Estimators:
        self._fitted_forest()
        return Estimators(self)

    @property
    def estimators_(self) -> Estimators:
        """The fitted trees, as a read-only sequence."""
        return self._estimators

    @property
    def estimator(self) -> BaseDecisionTree:
        """The kind of tree, with its own defaults."""
        return self._tree_kind()

    def __len__(self) -> int:
        return len(self._fitted_forest())

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, ascending, and as often as it drew them."""
        return [
            np.arange(fit.n_rows, dtype=np.int32).repeat(
                fit.bootstrap.urn(np).counts(state) if fit.bootstrap else 1
            )
            for fit, state in self._fitted_forest().origins()
        ]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the importances in the trees that have a split."""
        forest = self._fitted_forest()
        shares = np.zeros(self.n_features_in_)
        for number in range(len(forest)):
            shares += forest.tree(number).compute_feature_importances()
        return shares / (shares.sum() or 1.0)

    @by_partition
    def apply(self, X: Any) -> Array:
        """`[row, tree]`: the number of each row's leaf."""
        table, grove = self._encoded(X), self._forest.grove
        leaves = [
            look_up(grove.part(number, number + 1)[:3], table, is_on_gpu(X), (), self.n_jobs)
            for number in range(len(grove))
        ]
        return array_module(leaves[0]).stack(tuple(leaves)).T

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A sparse `[row, node]` matrix over all the trees, and where each tree's nodes start."""
        leaves, forest = to_host(self.apply(X)), self._forest
        paths = [forest.tree(number).path_matrix(own) for number, own in enumerate(leaves.T)]
        return sparse.hstack(paths, "csr"), forest.grove.ensemble.roots.copy()
