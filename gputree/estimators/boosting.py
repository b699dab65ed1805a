"""Gradient boosting from histograms."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from gputree.boosting.quantiles import quantile_of
from gputree.devices import array_module, to_host
from gputree.engine.boost import records
from gputree.engine.boost.records import Rules
from gputree.engine.records import Array
from gputree.estimators import targets as checks
from gputree.estimators.boosting_base import BaseBoosting
from gputree.estimators.common import (
    Classifier,
    Regressor,
    by_partition,
    labels_at,
    refuse_other_classes,
)
from gputree.estimators.targets import Targets
from gputree.spread import each, kept
from gputree.sums import totals_by, weighted_mean, whole_weights

_LEAST_SHARE = 1e-15  # of a class that has no weight

_PARAMETERS = """

    The parameters are scikit-learn's, with these differences.

    Parameters
    ----------
    subsample : float, default=1.0
        Each round is grown on a new draw of about this share of the rows.
    verbose : int, default=0
        0 shows a long fit's progress on a terminal or in a notebook, 1 always, and -1 never.
    device, n_jobs
        As in `DecisionTreeClassifier`.
"""


class HistGradientBoostingClassifier(Classifier, BaseBoosting):
    __doc__ = (
        f"""Boosted trees under the log loss, with a tree per class among many.{_PARAMETERS}"""
    )

    _criteria: ClassVar[dict[str, int]] = {"log_loss": records.LOGISTIC}
    class_weight: dict | str | None
    classes_: np.ndarray

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        class_weight: dict | str | None = None,
        subsample: float = 1.0,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _check_targets(self, y: Any, weights: Array | None, n_rows: int) -> Targets:
        return checks.check_labels(y, weights, n_rows, self.class_weight)

    def _learn_targets(self, targets: Targets, is_warm: bool) -> tuple[np.ndarray, int, float]:
        if is_warm:
            refuse_other_classes([self.classes_], targets.classes)
        self.classes_ = targets.classes[0]
        loss = records.SOFTMAX if len(self.classes_) > 2 else records.LOGISTIC
        return kept(_as_targets, targets.numbers), loss, 0.0

    def _held_out_targets(self, y: Any, n_rows: int) -> np.ndarray:
        classes, numbers = checks.number_labels(y, n_rows)
        places = checks.places_among(self.classes_, classes[0])
        if len(classes) > 1 or places.min() < 0:
            raise ValueError(f"y must have one of the classes {self.classes_} in each row.")
        return kept(_as_targets, kept(checks.looked_up, numbers[0], places))

    def _baseline(self, targets: np.ndarray, weights: np.ndarray, _rules: Rules) -> np.ndarray:
        totals = totals_by(weights, targets, max(2, len(self.classes_)))
        logs = np.array([math.log(max(share, _LEAST_SHARE)) for share in totals / totals.sum()])
        return logs - logs.mean() if len(logs) > 2 else logs[1:] - logs[0]

    def _labels(self, raws: Array) -> Array:
        if raws.shape[1] > 1:
            return labels_at(self.classes_, raws.argmax(axis=1))
        return labels_at(self.classes_, (raws[:, 0] > 0).astype(np.int64))

    def _shares(self, raws: Array) -> Array:
        xp = array_module(raws)
        if len(self.classes_) == 1:
            return xp.ones((len(raws), 1))
        if len(self.classes_) == 2:
            with np.errstate(over="ignore"):
                return 1 / (xp.exp(xp.concatenate((raws, -raws), axis=1)) + 1)
        shares = xp.exp(raws - raws.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True)

    @by_partition
    def predict(self, X: Any) -> Array:
        """Each row's most probable class."""
        return self._labels(self._raws(X))

    @by_partition
    def predict_proba(self, X: Any) -> Array:
        return self._shares(self._raws(X))

    @by_partition
    def decision_function(self, X: Any) -> Array:
        """The log odds of the second of two classes, or `[row, class]` logits."""
        return _flattened(self._raws(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return map(self._labels, self._staged_raws(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        return map(self._shares, self._staged_raws(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        return map(_flattened, self._staged_raws(X))


def _as_targets(values: Array) -> np.ndarray:
    return np.add(to_host(values), 0.0, dtype=np.float64)


def _flattened(raws: Array) -> Array:
    return raws[:, 0] if raws.shape[1] == 1 else raws


class HistGradientBoostingRegressor(Regressor, BaseBoosting):
    __doc__ = f"""Boosted trees for a mean, a median or a quantile.{_PARAMETERS}"""

    _criteria: ClassVar[dict[str, int]] = {
        "squared_error": records.SQUARED,
        "absolute_error": records.PINBALL,
        "quantile": records.PINBALL,
        "poisson": records.POISSON,
        "gamma": records.GAMMA,
    }
    quantile: float | None

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        subsample: float = 1.0,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _check_targets(self, y: Any, weights: Array | None, n_rows: int) -> Targets:
        targets = checks.check_values(y, weights, n_rows)
        if self.loss == "poisson":
            checks.check_counts(targets)
        elif self.loss == "gamma":
            each(checks.refuse_not_positive, targets)
        return targets

    def _learn_targets(self, targets: Targets, is_warm: bool) -> tuple[np.ndarray, int, float]:
        loss = self._criteria[self.loss]
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError("loss='quantile' needs a quantile between 0 and 1.")
        if self.loss != "quantile" and self.quantile is not None:
            warnings.warn(f"quantile has no effect with loss={self.loss!r}.", stacklevel=5)
        if is_warm and (loss in records.LOG_LINKED) != (self._fitted_loss in records.LOG_LINKED):
            raise ValueError(
                f"A warm start cannot change to loss={self.loss!r}, whose link differs."
            )
        quantile = self.quantile if self.quantile and self.loss == "quantile" else 0.5
        return kept(_as_targets, targets.values), loss, float(quantile)

    def _held_out_targets(self, y: Any, n_rows: int) -> np.ndarray:
        targets = self._check_targets(y, None, n_rows)
        if targets.n_outputs > 1:
            raise ValueError(f"y should be a 1d array, but it has {targets.n_outputs} outputs.")
        return to_host(targets.values)

    def _baseline(self, targets: np.ndarray, weights: np.ndarray, rules: Rules) -> np.ndarray:
        if rules.loss == records.PINBALL:
            whole = whole_weights(weights) if rules.weighted else None
            return np.array([quantile_of(targets, whole, rules.quantile)])
        mean = weighted_mean(targets, weights)
        return np.array([math.log(max(mean, 1e-300)) if rules.loss in records.LOG_LINKED else mean])

    def _values(self, raws: Array) -> Array:
        return (
            array_module(raws).exp(raws[:, 0])
            if self._fitted_loss in records.LOG_LINKED
            else raws[:, 0]
        )

    @by_partition
    def predict(self, X: Any) -> Array:
        return self._values(self._raws(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return map(self._values, self._staged_raws(X))
