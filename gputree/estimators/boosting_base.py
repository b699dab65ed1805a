"""What the two boosting estimators share."""

import copy
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gputree.backend import Place
from gputree.boosting.coarsen import coarsened
from gputree.boosting.rounds import Rounds, Task
from gputree.devices import is_on_gpu, to_host
from gputree.engine.boost.records import POISSON, Rules
from gputree.engine.records import MAX_ROWS, Array
from gputree.estimators import parameters
from gputree.estimators.common import TableEstimator
from gputree.estimators.features import directions_of, subset_sizes
from gputree.estimators.interactions import interactions_of, listed_directions
from gputree.estimators.stopping import Stopping
from gputree.estimators.targets import Targets, check_one_output
from gputree.estimators.validation import Rows, divide_rows, followed_by, scored_parts
from gputree.grove import Grove, add_up, empty_grove
from gputree.progress import progress
from gputree.spread import is_spread, kept, summed
from gputree.sums import total, weighted_mean
from gputree.tables.codings import Schema
from gputree.training import run_on_device

MAX_FEATURES = 2**17  # a histogram takes 6 KB for each
MAX_CLASSES = 2**16
MAX_SPARSE_CELLS = 2**32  # a code stands for each, zeros too
_TREES_PER_ROUND = 0.2  # a round's work, in full-grown single trees


class BaseBoosting(TableEstimator):
    """The base of the two boosting estimators, which is not to be used by itself."""

    _own_checks = parameters.BOOSTING
    _criteria: ClassVar[dict[str, int]]
    _grove: Grove
    _seed: int
    _fitted_loss: int
    _scored_by: tuple
    loss: str
    learning_rate: float
    max_iter: int
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float
    max_features: float
    max_bins: int
    monotonic_cst: Any
    interaction_cst: Any
    warm_start: bool
    early_stopping: bool | str
    scoring: Any
    validation_fraction: float | None
    subsample: float
    verbose: int
    random_state: Any

    def _learn_targets(self, targets: Targets, is_warm: bool) -> tuple[np.ndarray, int, float]:
        """The targets on the host, the engine's loss, and its quantile."""
        raise NotImplementedError

    def _held_out_targets(self, y: Any, n_rows: int) -> np.ndarray:
        raise NotImplementedError

    def _baseline(self, targets: np.ndarray, weights: np.ndarray, rules: Rules) -> np.ndarray:
        """`[label]`: the best constant raw predictions."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Grow the rounds. A fit that fails or is interrupted leaves the model as it was.

        Early stopping scores `X_val` if it is given, and otherwise holds out some rows of X.
        """
        examples = X, y, sample_weight, X_val, y_val, sample_weight_val
        return self._all_or_nothing(self._fit, examples)

    def _local_settings(self) -> list[str]:
        has_scorer = self.early_stopping is not False and self.scoring != "loss"
        return [f"scoring={self.scoring!r}"] * has_scorer

    def _fit(self, X: Any, y: Any, sample_weight: Any, *validation: Any) -> None:
        source, targets = self._accept(X, y, sample_weight)
        _check_shapes(source, y, targets)
        is_warm = self.warm_start and "_grove" in vars(self)
        if is_warm and self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={self.n_iter_} "
                "when warm_start=True."
            )
        if not is_warm:
            self._seed = int(check_random_state(self.random_state).randint(2**63, dtype=np.int64))
        values, self._fitted_loss, quantile = self._learn_targets(targets, is_warm)
        rows = divide_rows(self, source, values, to_host(targets.weights), validation)
        self.do_early_stopping_ = rows.stops_early
        given = (X, validation[0])[: len(rows.sources)]
        earlier = [self._raws_by_label(own) for own in given] if is_warm else []
        if is_warm:
            table, schema = self._relearn_table(X, source, targets, self._grove.schema)
        else:
            table, schema = self._learn_table(X, source, targets)
        table, schema = coarsened(
            table, schema, None if is_warm else rows.weights, int(self.max_bins)
        )
        others = [self._encode_for_training(validation[0], schema) for _ in rows.sources[1:]]
        task = self._task([table, *others], schema, targets, rows, quantile, earlier)
        load = _TREES_PER_ROUND * task.n_labels * self.max_iter
        (self._grove, scores), self.device_ = run_on_device(
            lambda place: self._boost(task, schema, rows, place, is_warm),
            table,
            load,
            self.device,
            self.n_jobs,
        )
        self.train_score_, self.validation_score_ = map(np.array, scores)
        self._scored_by = self._scoring_of(rows)

    def _task(
        self,
        encoded: list[Any],
        schema: Schema,
        targets: Targets,
        rows: Rows,
        quantile: float,
        earlier: list[np.ndarray],
    ) -> Task:
        """In a warm start, `earlier` are the raw predictions for each table."""
        n_features, weights, unit = self.n_features_in_, rows.weights, 1.0
        if rows.is_weighted:  # in units near their mean, so that scaling them all changes no split
            own = kept(_in_training, weights, weights)
            unit = 2.0 ** round(math.log2(total(own) / summed(len, own)))
            weights = kept(np.divide, weights, unit)
        training = kept(_in_training, rows.targets, weights), kept(_in_training, weights, weights)
        rules = Rules(
            loss=self._fitted_loss,
            quantile=quantile,
            learning_rate=float(self.learning_rate),
            l2=float(self.l2_regularization) / unit,
            subsample=float(self.subsample),
            max_depth=int(min(self.max_depth or MAX_ROWS, MAX_ROWS)),
            max_leaves=int(min(self.max_leaf_nodes or 2**31, 2**31)),
            min_leaf=int(min(self.min_samples_leaf, MAX_ROWS)),
            weighted=int(rows.is_weighted),
            row_hessian=_row_hessian(self._fitted_loss, *training),
        )
        if earlier:
            raws = kept(followed_by, *earlier) if len(earlier) > 1 else earlier[0]
        else:
            base = self._baseline(*training, rules)
            self._grove, raws = empty_grove(base, n_features, schema), base[:, None]
        self.n_trees_per_iteration_ = len(self._grove.base)
        listed = listed_directions(self.monotonic_cst, vars(self).get("feature_names_in_"))
        n_categories = subset_sizes(schema, n_features)
        return Task(
            rules,
            interactions_of(self.interaction_cst, n_features, float(self.max_features)),
            encoded,
            rows.targets,
            weights,
            raws,
            self.n_trees_per_iteration_,
            n_categories,
            directions_of(listed, schema, n_features, targets),
            int(self.max_bins),
            self._seed,
        )

    def _boost(
        self, task: Task, schema: Schema, rows: Rows, place: Place, is_warm: bool
    ) -> tuple[Grove, list]:
        rounds, grove, first = Rounds(task, place), self._grove, self.n_iter_
        scores: list[list[float]] = [[], []]
        if is_warm and self._scored_by == self._scoring_of(rows):
            scores = [self.train_score_.tolist(), self.validation_score_.tolist()]
        has_scorer = rows.stops_early and self.scoring != "loss"
        parts = scored_parts(rows, vars(self).get("classes_"), self._seed) if has_scorer else []
        watch = Stopping(self, task.rules.loss, scores, parts)

        def interim(X: Any, raws: np.ndarray) -> BaseBoosting:
            nonlocal grove
            model, grove = copy.copy(self), grove.extended([rounds.take_trees()], schema)
            model.__dict__.update(_grove=grove, _known=(X, raws))
            return model

        if self.do_early_stopping_ and not scores[0]:
            watch.record(rounds, interim)
        with progress(self.max_iter - first, "round", self.verbose) as advance:
            for number in range(first, self.max_iter):
                rounds.add(number)
                advance(1)
                if self.do_early_stopping_:
                    watch.record(rounds, interim)
                    if watch.is_due():
                        break
        return grove.extended([rounds.take_trees()], schema), scores

    def _scoring_of(self, rows: Rows) -> tuple:
        """A warm start goes on from the earlier scores only if this is the same."""
        return self.do_early_stopping_, self.scoring, self.loss, rows.holds_out

    def _fitted_grove(self) -> Grove:
        if "_grove" not in vars(self):
            check_is_fitted(self, "_grove")
        return self._grove

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        grove = self._fitted_grove()
        return len(grove) // len(grove.base)

    def _raws(self, X: Any) -> Array:
        """`[row, label]`: the predictions before the link."""
        grove, known = self._fitted_grove(), vars(self).get("_known")
        if known and X is known[0]:
            return known[1].copy()
        return grove.sums(
            self._encode_table(X, grove.schema, grove.is_used), is_on_gpu(X), self.n_jobs
        )

    def _raws_by_label(self, X: Any) -> Array:
        """`[label, row]`, on the host or beside a cluster's rows."""
        if is_spread(X):
            return X.results_of(copy.copy(self)._raws)
        return to_host(self._raws(X)).T

    def _staged_raws(self, X: Any) -> Iterator[Array]:
        grove = self._fitted_grove()
        table, n_labels = self._encode_table(X, grove.schema, grove.is_used), len(grove.base)
        sums = grove.start_sums(table.shape[0], is_on_gpu(X))
        for first in range(0, len(grove), n_labels):
            add_up(grove.part(first, first + n_labels), table, sums, self.n_jobs)
            yield sums.copy()


def _in_training(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    is_training = weights > 0
    return values if is_training.all() else values[is_training]


def _row_hessian(loss: int, targets: Array, weights: Array) -> float:
    """Poisson's hessians are as small as its targets, and tiny ones would allow no split."""
    if loss != POISSON:
        return 1.0
    return math.ldexp(1.0, max(-800, min(0, math.frexp(weighted_mean(targets, weights))[1] + 10)))


def _check_shapes(source: Any, y: Any, targets: Targets) -> None:
    check_one_output(y, targets)
    n_classes, n_cells = sum(map(len, targets.classes)), math.prod(source.shape) * issparse(source)
    for name, count, limit in (
        ("features", source.shape[1], MAX_FEATURES),
        ("classes", n_classes, MAX_CLASSES),
        ("cells in the sparse table, with its zeros", n_cells, MAX_SPARSE_CELLS),
    ):
        if count > limit:
            raise ValueError(f"There are {count:,} {name}, and boosting's limit is {limit:,}.")
