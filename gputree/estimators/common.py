"""What every estimator does with its parameters and its tables."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import validate_data

from gputree import tables
from gputree.devices import array_module, is_on_gpu, to_host
from gputree.engine.records import MAX_ROWS, Array
from gputree.estimators import parameters
from gputree.estimators.features import categorical_mask
from gputree.estimators.targets import Targets
from gputree.spread import is_dask, is_spread
from gputree.tables.codings import Schema
from gputree.tables.reading import FLOAT_DTYPES
from gputree.tables.vectors import check_weights


def _is_float_matrix(X: Any) -> bool:
    """Those need none of scikit-learn's slow checks."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2
    return is_matrix and X.dtype in FLOAT_DTYPES and X.size > 0 and len(X) <= MAX_ROWS


def _refuse_another_order(expected: list[str], names: list[Any] | None) -> None:
    if names and set(names) == set(expected):
        moved = [
            (ours, theirs) for ours, theirs in zip(expected, names, strict=False) if ours != theirs
        ]
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            + "".join(f"- {theirs} stands where {ours} stood\n" for ours, theirs in moved[:10])
        )


def _header_of(X: Any) -> Any:
    """Something with the columns of X, which scikit-learn can read."""
    return X.header if is_spread(X) else X


def defaults_of(model: Any) -> dict[str, Any]:
    return _defaults_in(model.__class__)


@functools.cache
def _defaults_in(kind: type) -> dict[str, Any]:
    listed = inspect.signature(kind).parameters.values()
    return {each.name: each.default for each in listed if each.default is not each.empty}


def by_partition[Method: Callable[..., Any]](method: Method) -> Method:
    """Let a method that predicts row by row take a Dask collection, and give a lazy one."""

    @functools.wraps(method)
    def predict(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *arguments, **options)
        from gputree.cluster.prediction import lazily

        return lazily(self, method.__name__, X, arguments, options)

    return cast(Method, predict)


class TableEstimator(BaseEstimator):
    _own_checks: ClassVar[parameters.Checks] = {}
    is_categorical_: np.ndarray | None
    categorical_features: Any
    device: str
    n_jobs: int | None

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn reads the parameters' names off each class's own `__init__`."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored model takes the default of each parameter that it lacks."""
        super().__setstate__({**defaults_of(self), **state})

    def _all_or_nothing(self, fit: Callable[..., None], examples: tuple, *options: Any) -> Self:
        """`examples` are X, y and their weights, and perhaps three more to validate on."""
        before = dict(vars(self))
        try:
            if is_dask(examples[0]):
                self._fit_on_cluster(fit, examples, options)
            else:
                fit(*examples, *options)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit_on_cluster(self, fit: Callable[..., None], examples: tuple, options: tuple) -> None:
        from gputree.cluster.loading import on_workers

        parameters.check_parameters(self, self._own_checks)
        for setting in self._local_settings():
            raise ValueError(f"{setting} cannot run on a cluster. It needs a table in memory.")
        with on_workers(examples, self.n_jobs) as spread:
            fit(*spread, *options)

    def _local_settings(self) -> list[str]:
        """Those of its settings that need all the rows in one place."""
        return ["criterion='absolute_error'"] * (vars(self).get("criterion") == "absolute_error")

    def _check_targets(self, y: Any, weights: Array | None, n_rows: int) -> Targets:
        raise NotImplementedError

    def _accept(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Targets]:
        """Check the parameters and the arguments of `fit`. Returns X as a source."""
        parameters.check_parameters(self, self._own_checks)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        source = X if _is_float_matrix(X) else tables.accept(X, self)
        n_rows = source.shape[0]
        return source, self._check_targets(y, check_weights(sample_weight, n_rows), n_rows)

    def _learn_table(
        self, X: Any, source: Any, targets: Targets, records_names: bool = True
    ) -> tuple[Any, Schema]:
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(header := _header_of(X), "columns") and records_names:
            validate_data(self, header, skip_check_array=True)
        self.n_features_in_, chosen = source.shape[1], self._categorical_mask(source)
        table, schema = tables.learn(source, chosen, targets.weighty_rows(), self.n_jobs)
        self._record_schema(schema)
        return table, schema

    def _categorical_mask(self, source: Any) -> np.ndarray | None:
        return categorical_mask(self.categorical_features, tables.names_of(source), source.shape[1])

    def _record_schema(self, schema: Schema) -> None:
        is_categorical = [coding.categories is not None for coding in schema]
        self.is_categorical_ = np.array(is_categorical) if any(is_categorical) else None

    def _encode_table(
        self, X: Any, schema: Schema, is_used: np.ndarray, check_input: bool = True
    ) -> Any:
        """Another table, in the terms of the training table."""
        checks_names = check_input and "feature_names_in_" in vars(self)
        if _is_float_matrix(X) and X.shape[1] == len(is_used) and not (schema or checks_names):
            return X
        source = tables.accept(X, self)
        if check_input or source.shape[1] != len(is_used):
            self._check_columns(X, source, checks_names)
        return tables.encode(source, schema, is_used, self.n_jobs)

    def _check_columns(self, X: Any, source: Any, checks_names: bool) -> None:
        if checks_names:
            expected, names = self.feature_names_in_.tolist(), tables.names_of(source)
            if names == expected:  # which spares scikit-learn's slow check
                return
            _refuse_another_order(expected, names)
        given = X if hasattr(X, "columns") else _header_of(source)
        validate_data(self, given, reset=False, skip_check_array=True)

    def _relearn_table(
        self, X: Any, source: Any, targets: Targets, earlier: Schema
    ) -> tuple[Any, Schema]:
        """The table of a warm start."""
        self._check_columns(X, source, "feature_names_in_" in vars(self))
        chosen = self._categorical_mask(source)
        if (
            chosen is not None
            and (chosen != (False if self.is_categorical_ is None else self.is_categorical_)).any()
        ):
            raise ValueError("A warm start cannot change which features are categorical.")
        schema = tables.relearn(source, earlier, targets.weighty_rows(), self.n_jobs)
        every = np.ones(self.n_features_in_, bool)
        return tables.searchable(tables.encode(source, schema, every, self.n_jobs)), schema

    def _encode_for_training(self, X: Any, schema: Schema) -> Any:
        """Rows that a fit reads after it has learned its schema."""
        return tables.searchable(self._encode_table(X, schema, np.ones(self.n_features_in_, bool)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin):
    predict: Callable[..., Array]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows predicted right."""
        return _score(accuracy_score, self, X, y, sample_weight)


class Regressor(RegressorMixin):
    predict: Callable[..., Array]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        return _score(r2_score, self, X, y, sample_weight)


def _score(measure: Callable[..., float], model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    if is_dask(X):
        from gputree.cluster.scoring import score

        return score(model, X, y, sample_weight)
    return measure(to_host(y), to_host(model.predict(X)), sample_weight=to_host(sample_weight))


def log_of(shares: Array | list[Array]) -> Array:
    if isinstance(shares, list):
        return [log_of(own) for own in shares]
    with np.errstate(divide="ignore"):
        return array_module(shares).log(shares)


def record_classes(model: Any, classes: list[np.ndarray]) -> None:
    """As scikit-learn has them: a list only among several outputs."""
    model.classes_, model.n_classes_ = classes, np.array([len(own) for own in classes])
    if len(classes) == 1:
        model.classes_, model.n_classes_ = classes[0], len(classes[0])


def classes_of(model: Any) -> list[np.ndarray]:
    """Those of each output. A regressor has none."""
    classes = vars(model).get("classes_", [])
    return classes if isinstance(classes, list) else [classes]


def refuse_other_classes(earlier: list[np.ndarray], found: list[np.ndarray]) -> None:
    for ours, theirs in zip(earlier, found, strict=True):
        if not np.array_equal(ours, theirs):
            raise ValueError(
                f"A warm start needs the classes of the earlier fit, {ours}, but y has {theirs}."
            )


def labels_at(classes: np.ndarray, numbers: Array) -> Array:
    """`classes[numbers]`, on the GPU if they lie there and it can hold them."""
    if not is_on_gpu(numbers):
        return classes.take(numbers)
    from gputree.kernels.predict import mapped

    return mapped(numbers, (classes,))
