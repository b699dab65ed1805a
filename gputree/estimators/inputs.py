"""Checking tables, targets and weights, on whichever device they lie."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from gputree.devices import array_module, cuda_runtime, is_on_gpu, to_host
from gputree.engine.records import MAX_ROWS, Array, Entries

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_LARGEST_EXACT_INTEGER = 2**53
_COUNTED_LABEL_RANGE = 1 << 16


def check_table(model: Any, X: Any, fitting: bool) -> Array:
    """`X` as a float32 or float64 matrix, not copied if it is one."""
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS and X.size > 0
    if is_plain and not hasattr(model, "feature_names_in_"):  # spares scikit-learn's slow checks
        if fitting:
            model.n_features_in_ = X.shape[1]
        if X.shape[1] == model.n_features_in_ and len(X) <= MAX_ROWS:
            return X
    if hasattr(X, "columns"):  # wrong names explain more than the wrong types that they bring
        validate_data(model, X, reset=fitting, skip_check_array=True)
        table = _frame_as_matrix(model, X)
    else:
        table = _gpu_matrix(X) if is_on_gpu(X) else _host_matrix(model, X)
        validate_data(model, table, reset=fitting, skip_check_array=True)
    if len(table) > MAX_ROWS:
        raise ValueError(f"X has {len(table):,} rows, and the limit is {MAX_ROWS:,}.")
    return _as_floats(table)


def _gpu_matrix(X: Any) -> Array:
    table = cuda_runtime().as_cupy(X)
    if table.ndim != 2 or not table.size or table.dtype.kind not in "biuf":
        raise ValueError(f"X must be a 2D array of real numbers. Got {table.dtype} {table.shape}.")
    return table


def _host_matrix(model: Any, X: Any) -> np.ndarray:
    return check_array(X, dtype="numeric", ensure_all_finite=False, estimator=model, input_name="X")


def _frame_as_matrix(model: Any, frame: Any) -> np.ndarray:
    try:
        return _host_matrix(model, frame)
    except (TypeError, ValueError):
        for name in frame.columns if len(frame) else ():  # to say which is at fault
            try:
                _as_floats(_host_matrix(model, frame[[name]]))
            except (TypeError, ValueError) as error:
                raise ValueError(f"Column {name!r} of X must hold numbers: {error}") from None
        raise


def _as_floats(table: Array) -> Array:
    """The narrowest float type that holds every value exactly."""
    if table.dtype.kind in "mM":
        raise ValueError(f"X holds {table.dtype} values. Convert them to numbers first.")
    if table.dtype in _FLOATS:
        return table
    return table.astype(np.float32 if np.can_cast(table.dtype, np.float32) else np.float64)


def _as_column(values: Any, name: str, n_rows: int) -> Array:
    if is_on_gpu(values):
        column = cuda_runtime().as_cupy(values)
        if column.shape[1:] == (1,):
            column = column.reshape(-1)
    elif type(values) is np.ndarray and values.ndim == 1:
        column = values
    else:
        column = np.asarray(values)
        if column.shape[1:] == (1,) and name == "y":
            column = column_or_1d(column, warn=True)
    if column.shape != (n_rows,):
        raise ValueError(
            f"{name} should be a 1d array with one value for each of the {n_rows} rows of X. "
            f"Got shape {column.shape}."
        )
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if column.dtype.kind in "mM":
        _refuse_first(np.isnat(column), column, name, "It must not have missing values.")
    return column


def _refuse_first(is_bad: Array, column: Array, name: str, requirement: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        value = to_host(column[row : row + 1]).tolist()[0]
        shown = "NaN" if isinstance(value, float) and np.isnan(value) else repr(value)
        raise ValueError(f"Input {name} contains {shown} at row {row}. {requirement}")


def _as_finite(column: Array, name: str) -> Array:
    if is_on_gpu(column) and column.dtype == np.float32:
        from gputree.kernels.widen import widen

        column = widen(column)
    try:
        numbers = column.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        _refuse_first(_is_absent(column), column, name, "It must not have missing values.")
        raise ValueError(f"{name} must hold numbers: {error}") from None
    _refuse_first(~array_module(numbers).isfinite(numbers), numbers, name, "It must be finite.")
    return numbers


def _is_absent(labels: np.ndarray) -> np.ndarray:
    # NaN and NaT differ from themselves, and comparing pandas' NA gives NA.
    return np.array([v is None or str(v == v) != "True" for v in labels.tolist()], bool)


def check_targets(y: Any, n_rows: int) -> Array:
    return _as_finite(_as_column(y, "y", n_rows), "y")


def check_labels(y: Any, n_rows: int) -> tuple[np.ndarray, Array]:
    """The sorted classes, and each row's class number."""
    labels = _as_column(y, "y", n_rows)
    xp, kind = array_module(labels), labels.dtype.kind
    if kind in "OT":
        return _number_objects(labels)
    if kind == "f":
        _as_finite(labels, "y")
        requirement = "Unknown label type: continuous. For such targets use a regressor."
        _refuse_first(labels != xp.floor(labels), labels, "y", requirement)
    if kind in "biuf":
        low, high = int(labels.min()), int(labels.max())
        if high - low < _COUNTED_LABEL_RANGE and max(-low, high) < _LARGEST_EXACT_INTEGER:
            return _number_by_counting(labels, low, high)
    classes = xp.unique(labels)
    return to_host(classes), xp.searchsorted(classes, labels)


def _number_by_counting(labels: Array, low: int, high: int) -> tuple[np.ndarray, Array]:
    """Much faster than sorting, for labels that lie close together."""
    xp = array_module(labels)
    if high - low < 2:  # both ends occur, and nothing lies between them
        return np.arange(low, high + 1).astype(labels.dtype), labels != labels.dtype.type(low)
    shifted = labels.astype(np.int64) - low
    occurs = to_host(xp.bincount(shifted)) > 0
    classes = (np.flatnonzero(occurs) + low).astype(labels.dtype)
    return classes, shifted if occurs.all() else xp.asarray(np.cumsum(occurs) - 1)[shifted]


def _number_objects(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = labels.tolist()
    try:
        distinct = np.fromiter(set(values), object)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y must hold one label per row ({error}).") from None
    if _is_absent(distinct).any():
        _refuse_first(_is_absent(labels), labels, "y", "Every row needs a label.")
    if not all(isinstance(label, str) for label in distinct):
        kinds = ", ".join(sorted({type(label).__name__ for label in distinct}))
        raise ValueError(
            f"Unknown label type: y holds Python objects ({kinds}). Convert it to strings or to a "
            "numeric dtype."
        )
    distinct.sort()
    numbers = {label: number for number, label in enumerate(distinct)}
    return distinct.astype(labels.dtype), np.fromiter(
        map(numbers.get, values), np.int64, len(values)
    )


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = _as_finite(_as_column(sample_weight, "sample_weight", n_rows), "sample_weight")
    _refuse_first(weights < 0, weights, "sample_weight", "Weights must not be negative.")
    heaviest = float(weights.max())
    if heaviest == 0:
        raise ValueError("Input sample_weight is zero in every row. Some weight must be positive.")
    if heaviest * n_rows == np.inf:
        raise ValueError(
            "Input sample_weight is so large that its sum may overflow. Scale it down."
        )
    return weights


def drop_weightless_classes(
    numbers: Array, weights: Array, n_classes: int
) -> tuple[np.ndarray, Array]:
    """Which classes have weight, and the rows' class numbers among those."""
    if weights.all():
        return np.ones(n_classes, bool), numbers
    xp = array_module(numbers)
    numbers = numbers.astype(np.int64)
    counts = xp.bincount(numbers[_move(weights > 0, xp)], minlength=n_classes)
    has_weight = to_host(counts) > 0
    return has_weight, xp.asarray(np.cumsum(has_weight) - 1)[numbers]


def _move(array: Array, xp: Any) -> Array:
    return to_host(array) if xp is np else xp.asarray(array)


def make_entries(targets: Array, weights: Array | None, xp: Any) -> Entries:
    """New arrays of the module `xp` for the rows that have weight. A fit reorders them."""
    targets = _move(targets, xp).astype(np.float64)
    targets += 0.0  # -0.0 becomes 0.0, whose bits do not depend on who finds the minimum
    if weights is None:
        return Entries(xp.arange(len(targets), dtype=np.int32), targets, xp.ones(1))
    weights = _move(weights, xp)
    rows = xp.flatnonzero(weights)
    return Entries(rows.astype(np.int32), targets[rows], weights[rows])
