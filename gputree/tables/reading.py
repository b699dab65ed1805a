"""Whole tables. A *source* is a narwhals frame, a host or GPU matrix, or a CSR matrix.

A source on a cluster is a `cluster.source.Partitioned`, which reads itself with these functions.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from gputree.devices import cuda_runtime, is_on_gpu, to_host
from gputree.engine.records import MAX_ROWS, Array
from gputree.engine.table import Frame, steps_of
from gputree.spread import is_spread, refuse_dask
from gputree.tables import codings
from gputree.tables.codings import FLOATS, Coding, Schema
from gputree.tables.columns import Column, column_of_array, column_of_series
from gputree.tables.distinct import LARGEST_EXACT_INTEGER
from gputree.workers import Workers, spans_of, thread_count

FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
MAX_FEATURES = 2**29  # a draw shares 64 bits with a position
_SMALL_CELLS = 1 << 19
_THREADED_ROWS = 1 << 15


def accept(X: Any, estimator: Any = None) -> Any:
    """`X` as a source, with no values read or copied unless it is a list or not yet CSR."""
    refuse_dask(X)
    if is_spread(X):
        source = X
    elif is_on_gpu(X):
        source = cuda_runtime().as_cupy(X)
        if source.ndim != 2 or not source.size or source.dtype.kind not in "biuf":
            raise ValueError(
                f"X must be a 2D array of real numbers. Got {source.dtype} {source.shape}."
            )
    elif _is_sparse_frame(X):
        source = X.sparse.to_coo().tocsr()
    elif not isinstance(source := nw.from_native(X, pass_through=True), nw.DataFrame):
        if isinstance(source, nw.LazyFrame):
            raise ValueError("X is a lazy table. Collect it first.")
        _check_size(getattr(X, "shape", ()))
        options = {"ensure_all_finite": False, "estimator": estimator, "input_name": "X"}
        source = check_array(X, "csr", dtype=None, **options)
        if source.dtype.kind in "US" and isinstance(X, list | tuple):
            source = np.array(X, object)  # so that its numbers stay numbers
    elif not all(source.shape):
        raise ValueError(f"X needs at least one row and one column. Got shape {source.shape}.")
    _check_size(source.shape)
    return source


def _is_sparse_frame(X: Any) -> bool:
    """A pandas frame whose every column leaves out its zeros."""
    is_sparse = nw.dependencies.is_pandas_dataframe(X) and hasattr(X, "sparse") and not X.empty
    return is_sparse and all(
        dtype.subtype.kind in "biuf" and dtype.fill_value == 0 for dtype in X.dtypes
    )


def _check_size(shape: tuple[int, ...]) -> None:
    for size, name, limit in zip(
        shape, ("rows", "columns"), (MAX_ROWS, MAX_FEATURES), strict=False
    ):
        if size > limit:
            raise ValueError(f"X has {size:,} {name}, and the limit is {limit:,}.")


def names_of(source: Any) -> list[Any] | None:
    if is_spread(source):
        return source.names
    return source.columns if isinstance(source, nw.DataFrame) else None


def learn(
    source: Any,
    is_categorical: np.ndarray | None,
    has_weight: np.ndarray | None,
    n_jobs: int | None,
) -> tuple[Any, Schema]:
    """A training table and its schema. Without `is_categorical`, each column's type decides."""
    if names_of(source) is None and source.dtype.kind in "UST" and is_categorical is None:
        is_categorical = np.zeros(source.shape[1], bool)  # its numbers became text too
    if is_spread(source):
        schema = source.learn(is_categorical, has_weight)
        return source.encode(schema), schema
    if (matrix := as_plain_numbers(source, is_categorical)) is not None:
        return searchable(matrix), ()

    def learn_column(feature: int, column: Column) -> tuple[Coding, np.ndarray]:
        is_nominal = None if is_categorical is None else is_categorical[feature]
        return codings.learn_column(column, is_nominal, has_weight)

    schema, columns = zip(
        *each_column(source, np.ones(source.shape[1]), learn_column, n_jobs), strict=True
    )
    return Frame(columns), schema


def as_plain_numbers(source: Any, is_categorical: np.ndarray | None) -> Array | None:
    """The source as a training table, if it needs no schema."""
    matrix = None if is_categorical is not None and is_categorical.any() else _as_floats(source)
    return None if matrix is None or _was_rounded(source, matrix) else matrix


def relearn(
    source: Any, schema: Schema, has_weight: np.ndarray | None, n_jobs: int | None
) -> Schema:
    """The schema for more training. It keeps its categories, and takes this table's levels."""
    is_ranked = np.array([coding.levels is not None for coding in schema])
    if not is_ranked.any():
        return schema
    if is_spread(source):
        return source.relearn(schema, is_ranked, has_weight)

    def relearn_column(feature: int, column: Column) -> Coding:
        return codings.relearn_levels(schema[feature], column, has_weight)

    found = iter(each_column(source, is_ranked, relearn_column, n_jobs))
    return tuple(coding if coding.levels is None else next(found) for coding in schema)


def encode(source: Any, schema: Schema, is_used: np.ndarray, n_jobs: int | None) -> Any:
    """A table for prediction. Columns that are not used are not read."""
    if is_spread(source):
        return source.encode(schema)
    if not any(coding.changes_numbers for coding in schema):
        matrix = _as_floats(_small_as_matrix(source))
        if matrix is not None:
            return matrix

    def encode_column(feature: int, column: Column) -> np.ndarray:
        return codings.encode_column(schema[feature] if schema else FLOATS, column)

    read = iter(each_column(source, is_used, encode_column, n_jobs))
    unread = np.broadcast_to(np.float32(0), source.shape[0])
    return Frame([next(read) if used else unread for used in is_used.tolist()])


def _small_as_matrix(source: Any) -> Any:
    """Reading a few rows of numbers column by column would cost more than copying them."""
    if not isinstance(source, nw.DataFrame) or math.prod(source.shape) > _SMALL_CELLS:
        return source
    native, library = source.to_native(), source.implementation
    if library.is_pandas():
        if all(map(_is_plain_number, kinds := set(native.dtypes.tolist()))):
            return native.to_numpy(np.result_type(np.float32, *kinds))
    elif library.is_polars() and all(kind.is_float() for kind in set(native.dtypes)):
        return native.to_numpy()
    return source


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def _was_rounded(source: Any, floats: Any) -> bool:
    """Whether it may hold integers that `floats` does not."""
    if source.dtype.kind not in "iuO" or floats.dtype != np.float64 or sparse.issparse(source):
        return False
    return bool(
        (floats > LARGEST_EXACT_INTEGER - 1).any() or (floats < 1 - LARGEST_EXACT_INTEGER).any()
    )


def each_column[Result](
    source: Any, wanted: np.ndarray, convert: Callable[[int, Column], Result], n_jobs: int | None
) -> list[Result]:
    if sparse.issparse(source):
        raise NotImplementedError(
            "Categorical features not supported with sparse inputs, nor are dates."
        )
    names, features = names_of(source), np.flatnonzero(wanted).tolist()
    columns = _columns_of(source, names, features)
    results: list[Any] = [None] * len(features)

    def convert_one(span: slice) -> None:
        feature, given = features[span.start], columns[span.start]
        read = column_of_array if isinstance(given, np.ndarray) else column_of_series
        with blaming(names, feature):
            results[span.start] = convert(feature, read(given))

    with Workers(thread_count(n_jobs) if source.shape[0] > _THREADED_ROWS else 1) as workers:
        workers.run(convert_one, spans_of(len(features), 1))
    return results


def _columns_of(source: Any, names: list[Any] | None, features: list[int]) -> list[Any]:
    """Arrays, or narwhals' series. Those cost more than a short column of plain numbers does."""
    if names is None:
        matrix = to_host(source)
        return [matrix[:, feature] for feature in features]
    native, library = source.to_native(), source.implementation

    def column(name: Any) -> Any:
        if library.is_pandas():
            own = native[name]
            return (
                own.values if _is_plain_number(own.dtype) else nw.from_native(own, series_only=True)
            )
        if library.is_polars() and (own := native.get_column(name)).dtype.is_float():
            return own.to_numpy()
        return source.get_column(name)

    return [column(names[feature]) for feature in features]


@contextmanager
def blaming(names: list[Any] | None, feature: int) -> Iterator[None]:
    """Name the column in errors about its values."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        name = feature if names is None else names[feature]
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Column {name!r} of X cannot be used: {_explained(error)}") from None


def _explained(error: Exception) -> str:
    if "unhashable" in str(error):
        return f"each cell of the argument must be a string, a date or a number ({error})."
    is_text = str(error).startswith("could not convert string")
    return f"{error}." + " To train on text, list its column in categorical_features." * is_text


def searchable(matrix: Any) -> Any:
    """The same table, to be read in place. A CSR matrix is checked, and has its rows in order."""
    if isinstance(matrix, np.ndarray) and not (matrix.flags.aligned and steps_of(matrix)):
        return matrix.copy()
    if not sparse.issparse(matrix):
        return matrix
    # A new object, since checking may replace its arrays.
    matrix = sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _as_floats(source: Any) -> Array | None:
    """A matrix in the narrowest float type that holds it. None if it must be read by column."""
    if isinstance(source, nw.DataFrame) or source.dtype.kind in "mM":
        return None
    if source.dtype in FLOAT_DTYPES:
        return source
    try:
        return source.astype(np.float32 if np.can_cast(source.dtype, np.float32) else np.float64)
    except (TypeError, ValueError):  # text, dates or nulls
        return None
