"""What comes with a table, a value for each row: y and the weights, on whichever device."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from gputree.devices import array_module, cuda_runtime, is_on_gpu, to_host
from gputree.engine.records import Array
from gputree.spread import BadRowError, is_dask, is_spread, kept
from gputree.sums import largest
from gputree.tables.distinct import is_absent


def _as_array(values: Any, name: str, n_rows: int, most_dimensions: int) -> Array:
    if is_spread(values):
        return kept(_real, values, name)
    if is_dask(values):
        raise TypeError(f"{name} is a Dask collection, and X is not. Compute it first.")
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse, and must be dense. Convert it with toarray().")
    array = cuda_runtime().as_cupy(values) if is_on_gpu(values) else np.asarray(values)
    if array.shape[:1] != (n_rows,) or array.ndim > most_dimensions or not array.size:
        raise ValueError(
            f"{name} should be a 1d{' or 2d' * (most_dimensions - 1)} array with one value for "
            f"each of the {n_rows} rows of X. Got shape {array.shape}."
        )
    return _real(array, name)


def _real(array: Array, name: str) -> Array:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    return array


def outputs_of(y: Any, n_rows: int) -> list[Array]:
    if (
        type(y) is not np.ndarray
        and isinstance(frame := nw.from_native(y, pass_through=True), nw.DataFrame)
        and frame.columns
    ):
        # As one array, columns of different types would become objects.
        return [_as_array(column.to_native(), "y", n_rows, 1) for column in frame.iter_columns()]
    array = _as_array(y, "y", n_rows, 2)
    if array.ndim == 1:
        return [array]
    return [array.reshape(-1)] if array.shape[1] == 1 else list(to_host(array).T)


def refuse_missing_times(column: Array, name: str) -> None:
    if column.dtype.kind in "mM":
        refuse_first(np.isnat(column), column, name, "It must not have missing values.")


def refuse_first(is_bad: Array, column: Array, name: str, requirement: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        value = to_host(column[row : row + 1]).tolist()[0]
        shown = "NaN" if isinstance(value, float) and np.isnan(value) else repr(value)
        raise BadRowError(f"Input {name} contains {shown}", row, requirement)


def as_finite(column: Array, name: str) -> Array:
    refuse_missing_times(column, name)
    if is_on_gpu(column) and column.dtype == np.float32:
        from gputree.kernels.widen import widen

        column = widen(column)
    try:
        numbers = column.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        refuse_first(is_absent(column), column, name, "It must not have missing values.")
        raise ValueError(f"{name} must hold numbers: {error}") from None
    refuse_first(~array_module(numbers).isfinite(numbers), numbers, name, "It must be finite.")
    return numbers


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = kept(_as_weights, _as_array(sample_weight, "sample_weight", n_rows, 1))
    return check_total(weights, "Input sample_weight")


def _as_weights(column: Array) -> Array:
    weights = as_finite(column, "sample_weight")
    refuse_first(weights < 0, weights, "sample_weight", "Weights must not be negative.")
    return weights


def check_total(weights: Array, name: str) -> Array:
    heaviest = largest(weights)
    if heaviest == 0:
        raise ValueError(f"{name} is zero in every row. Some weight must be positive.")
    if heaviest * len(weights) == np.inf:
        raise ValueError(f"{name} is so large that its sum may overflow. Scale it down.")
    return weights
