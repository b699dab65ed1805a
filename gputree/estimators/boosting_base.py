"""What the two boosting estimators share."""

import copy
import math
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gputree import tables
from gputree.boosting.coarsen import coarsened
from gputree.boosting.rounds import Rounds, Task
from gputree.devices import is_on_gpu, to_host
from gputree.engine.boost.records import Rules
from gputree.engine.records import MAX_ROWS, Array
from gputree.estimators import parameters, stopping
from gputree.estimators.common import TableEstimator
from gputree.estimators.features import directions_of, subset_sizes
from gputree.estimators.interactions import interactions_of, listed_directions
from gputree.estimators.stopping import Part, Stopping
from gputree.estimators.targets import Targets, check_weights
from gputree.grove import Grove, add_up, empty_grove
from gputree.progress import progress
from gputree.tables.codings import Schema
from gputree.training import Place, run_on_device

MAX_FEATURES = 2**17  # a histogram takes 6 KB for each
MAX_CLASSES = 2**16
_TREES_PER_ROUND = 0.2  # a round's work, in full-grown single trees


class Rows(NamedTuple):
    """A fit's rows, on the host. Those of `X_val` follow those of X."""

    sources: list[Any]
    targets: np.ndarray
    weights: np.ndarray  # negative for a held-out row
    is_weighted: bool


class BaseBoosting(TableEstimator):
    """The base of the two boosting estimators, which is not to be used by itself."""

    _own_checks = parameters.BOOSTING
    _criteria: ClassVar[dict[str, int]]
    _grove: Grove
    _seed: int
    _fitted_loss: int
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
        validation = X_val, y_val, sample_weight_val
        return self._all_or_nothing(self._fit, X, y, sample_weight, validation)

    def _fit(self, X: Any, y: Any, sample_weight: Any, validation: tuple) -> None:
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
        rows = self._divide_rows(source, values, to_host(targets.weights), validation)
        if is_warm:
            schema = self._grove.schema
            table = self._encode_for_training(X, schema)
        else:
            table, schema = self._learn_table(X, source, targets)
            training = np.flatnonzero(rows.weights > 0)
            table, schema = coarsened(table, schema, training, int(self.max_bins))
        others = [self._encode_for_training(validation[0], schema) for _ in rows.sources[1:]]
        task = self._task([table, *others], schema, targets, rows, quantile, is_warm)
        load = _TREES_PER_ROUND * len(task.raws) * self.max_iter
        (self._grove, scores), self.device_ = run_on_device(
            lambda place: self._boost(task, rows, place, is_warm),
            table,
            load,
            self.device,
            self.n_jobs,
        )
        self.train_score_, self.validation_score_ = map(np.array, scores)

    def _divide_rows(
        self, source: Any, values: np.ndarray, given: np.ndarray | None, validation: tuple
    ) -> Rows:
        weights = np.ones(len(values)) if given is None else given.copy()
        rows, (X_val, y_val, weights_val) = np.flatnonzero(weights), validation
        is_given = any(part is not None for part in validation)
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = is_given or len(rows) > stopping.AUTO_ROWS
        if not is_given:
            if self.do_early_stopping_ and self.validation_fraction is not None:
                classes = values if hasattr(self, "classes_") else None
                held = stopping.held_out_rows(self.validation_fraction, rows, classes, self._seed)
                weights[held] *= -1
            return Rows([source], values, weights, given is not None)
        if X_val is None or y_val is None:
            raise ValueError(
                "Validation data needs both X_val and y_val, but one was not provided."
            )
        if not self.do_early_stopping_:
            raise ValueError("X_val and y_val are passed to fit, but early_stopping is False.")
        held_out = tables.accept(X_val, self)
        n_held = held_out.shape[0]
        if len(values) + n_held > MAX_ROWS:
            raise ValueError(f"X and X_val together have more than {MAX_ROWS:,} rows.")
        try:
            own_values = self._held_out_targets(y_val, n_held)
            own = to_host(check_weights(1.0 if weights_val is None else weights_val, n_held))
        except ValueError as error:
            raise ValueError(f"In the validation data: {error}") from None
        values, weights = np.append(values, own_values), np.append(weights, -own)
        return Rows([source, held_out], values, weights, given is not None)

    def _task(
        self,
        tables: list[Any],
        schema: Schema,
        targets: Targets,
        rows: Rows,
        quantile: float,
        is_warm: bool,
    ) -> Task:
        n_features, is_training = self.n_features_in_, rows.weights > 0
        # In units near their mean, so that scaling all weights changes no split.
        unit = (
            2.0 ** round(math.log2(rows.weights[is_training].mean())) if rows.is_weighted else 1.0
        )
        weights = rows.weights / unit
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
        )
        if is_warm:
            sums = [self._grove.sums(own, is_on_gpu(own), self.n_jobs) for own in tables]
            raws = np.concatenate([to_host(own) for own in sums]).T
        else:
            base = self._baseline(rows.targets[is_training], weights[is_training], rules)
            self._grove, raws = empty_grove(base, n_features, schema), base[:, None]
        self.n_trees_per_iteration_ = len(raws)
        listed = listed_directions(self.monotonic_cst, vars(self).get("feature_names_in_"))
        n_categories = subset_sizes(schema, n_features)
        return Task(
            rules,
            interactions_of(self.interaction_cst, n_features, float(self.max_features)),
            tables,
            rows.targets,
            weights,
            raws,
            n_categories,
            directions_of(listed, schema, n_features, targets),
            int(self.max_bins),
            self._seed,
        )

    def _boost(self, task: Task, rows: Rows, place: Place, is_warm: bool) -> tuple[Grove, list]:
        rounds, grove, first = Rounds(task, place), self._grove, self.n_iter_
        scores = (
            [self.train_score_.tolist(), self.validation_score_.tolist()] if is_warm else [[], []]
        )
        parts = (
            self._scored_parts(rows) if self.do_early_stopping_ and self.scoring != "loss" else []
        )
        watch = Stopping(self, task.rules.loss, scores, parts)

        def interim(X: Any, raws: np.ndarray) -> BaseBoosting:
            nonlocal grove
            model, grove = copy.copy(self), grove.extended([rounds.take_trees()])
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
        return grove.extended([rounds.take_trees()]), scores

    def _scored_parts(self, rows: Rows) -> list[Part]:
        classes = vars(self).get("classes_")
        training, held_out = np.flatnonzero(rows.weights > 0), np.flatnonzero(rows.weights < 0)
        if len(training) > stopping.AUTO_ROWS:
            strata = None if classes is None else rows.targets
            training = stopping.drawn_evenly(training, strata, stopping.AUTO_ROWS, self._seed)
        first_held = len(rows.weights) - rows.sources[-1].shape[0]
        parts = []
        for chosen, source, first in (
            (training, rows.sources[0], 0),
            (held_out, rows.sources[-1], first_held),
        ):
            y, weights = rows.targets[chosen], np.abs(rows.weights[chosen])
            options = {"sample_weight": weights} if (weights != 1).any() else {}
            if len(chosen):
                y = y if classes is None else classes[y.astype(np.intp)]
                parts.append(Part(chosen, stopping.rows_of(source, chosen - first), y, options))
        return parts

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

    def _staged_raws(self, X: Any) -> Iterator[Array]:
        grove = self._fitted_grove()
        table, n_labels = self._encode_table(X, grove.schema, grove.is_used), len(grove.base)
        sums = grove.start_sums(table.shape[0], is_on_gpu(X))
        for first in range(0, len(grove), n_labels):
            add_up(grove.part(first, first + n_labels), table, sums, self.n_jobs)
            yield sums.copy()


def _check_shapes(source: Any, y: Any, targets: Targets) -> None:
    if targets.n_outputs > 1:
        raise ValueError(f"y should be a 1d array, but it has {targets.n_outputs} outputs.")
    if len(getattr(y, "shape", ())) == 2:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
    n_classes = sum(map(len, targets.classes))
    for name, count, limit in (
        ("features", source.shape[1], MAX_FEATURES),
        ("classes", n_classes, MAX_CLASSES),
    ):
        if count > limit:
            raise ValueError(f"There are {count:,} {name}, and boosting's limit is {limit:,}.")
