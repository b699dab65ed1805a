"""One column of any library's table, as NumPy arrays that share its memory where they can."""

import datetime
import decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from gputree.engine.records import NONE
from gputree.tables.distinct import is_absent, number_objects, number_values


class Column(NamedTuple):
    """Row i holds `values[i]`, or `values[places[i]]` if there are places."""

    values: np.ndarray  # numbers, booleans, times, or objects that are all text
    places: np.ndarray | None = None  # NONE for a missing value
    is_missing: np.ndarray | None = None  # without places. Floats and times mark their own.
    is_nominal: bool = False  # text, booleans or its library's category type
    is_zoned: bool = False  # whether it has a time zone; its times are then in UTC

    def missing(self) -> np.ndarray:
        if self.places is not None:
            return self.places == NONE
        if self.values.dtype.kind in "fmM":
            return np.isnan(self.values)
        return np.zeros(len(self.values), bool) if self.is_missing is None else self.is_missing

    def indexed(self) -> tuple[np.ndarray, np.ndarray]:
        """Its distinct values, and each row's place among them."""
        if self.places is not None:
            return self.values, self.places
        values = np.ascontiguousarray(self.values)  # a matrix's column is slow to pass over
        is_known = ~self._replace(values=values).missing()
        known = values if is_known.all() else values[is_known]
        are_whole = known.dtype.kind in "biu"
        if known.dtype.kind == "f":
            are_whole = bool(np.all((known == np.floor(known)) & np.isfinite(known)))
        index = np.full(len(is_known), NONE)
        distinct, index[is_known] = number_values(known, are_whole)
        return distinct, index

    def by_row(self) -> "Column":
        """The same without places. Text must then spell numbers."""
        if self.places is None:
            return self
        values = self.values.astype(float) if self.values.dtype == object else self.values
        blank = np.full(
            1,
            "NaN" if values.dtype.kind == "f" else "NaT" if values.dtype.kind in "mM" else 0,
            values.dtype,
        )
        is_missing = self.places == NONE
        values = np.append(values, blank)[self.places]
        return self._replace(
            values=values, places=None, is_missing=is_missing if is_missing.any() else None
        )


def column_of_array(values: np.ndarray) -> Column:
    if values.dtype.kind in "OUST":
        return _column_of_objects(*number_objects(values), is_category=False)
    if values.dtype.kind not in "biufmM":
        raise ValueError(f"its type, {values.dtype}, is not supported")
    native = values.astype(values.dtype.newbyteorder("="), copy=False)
    return Column(native, is_nominal=values.dtype.kind == "b")


def column_of_series(series: nw.Series) -> Column:
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object):
        distinct, index = _factorize(series)
        # Narwhals also takes objects for text if the first hundred are missing.
        is_text = dtype == nw.String and any(isinstance(value, str) for value in distinct)
        return _column_of_objects(distinct, index, is_text or dtype in (nw.Categorical, nw.Enum))
    if dtype.is_nested():
        raise ValueError(f"its type, {dtype}, is not supported")
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        reach = series.cast(nw.Float64).abs().fill_null(0).max()
        dtype = nw.Int64() if getattr(dtype, "scale", 0) == 0 and reach < 2**63 else nw.Float64()
        series = series.cast(dtype)
    is_missing = None
    if dtype.is_integer() or dtype == nw.Boolean:
        if series.null_count():
            is_missing = series.is_null().to_numpy()
            series = series.fill_null(False if dtype == nw.Boolean else 0)
    elif dtype == nw.Date and series.implementation.is_pandas_like():
        return column_of_array(series.cast(nw.Datetime("ms")).to_numpy().astype("M8[D]"))
    column = column_of_array(series.to_numpy())
    is_zoned = column.is_zoned or getattr(dtype, "time_zone", None) is not None
    return column._replace(is_missing=is_missing, is_zoned=is_zoned)


def _factorize(series: nw.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each library's own hashing is several times faster than narwhals' way through all three."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        listed = getattr(native.dtype, "categories", None)
        if listed is not None and listed.inferred_type == "string" and len(listed) < len(native):
            return listed.to_numpy(object), native.array.codes.astype(np.intp)
        index, distinct = native.factorize()
        if listed is not None and listed.inferred_type.startswith("mixed"):
            distinct = distinct.astype(str)  # whichever of the kinds these rows happen to have
        return distinct.to_numpy(object), index
    if series.implementation.is_pyarrow():
        coded = native.dictionary_encode().combine_chunks()
        dictionary = coded.dictionary
        if len(dictionary) > len(coded):  # a few rows of a large table
            coded = coded.indices.dictionary_encode()
            dictionary = dictionary.take(coded.dictionary)
        index = coded.indices.cast("int64").fill_null(NONE).to_numpy()
        return np.fromiter(dictionary.to_pylist(), object), index
    if series.dtype == nw.Object:
        return number_objects(series.to_numpy())
    polars = nw.get_native_namespace(series)
    if series.dtype == nw.String:  # a Categorical would leave its values in Polars' global pool
        native = native.cast(polars.Enum(native.unique().drop_nulls()))
    coded = native.to_physical()
    codes = (coded.cast(polars.Int64).fill_null(NONE) if coded.null_count() else coded).to_numpy()
    codes = codes.astype(np.intp, copy=False)
    numbers = np.full(codes.max(initial=0) + 2, NONE)
    numbers[codes] = np.arange(len(codes))  # at first, a row that has each code
    found = np.flatnonzero(numbers[:-1] != NONE)
    distinct = np.fromiter(native.gather(numbers[found]).to_list(), object)
    numbers[found], numbers[NONE] = np.arange(len(found)), NONE
    return distinct, numbers.take(codes)


def _column_of_objects(distinct: np.ndarray, index: np.ndarray, is_category: bool) -> Column:
    kinds = set(map(type, distinct))
    if kinds != {str}:
        is_known = ~is_absent(distinct)
        numbers = np.append(np.where(is_known, np.cumsum(is_known) - 1, NONE), NONE)
        distinct, index = distinct[is_known], numbers[index]
        kinds = set(map(type, distinct))

    def all_are(*wanted: Any) -> bool:
        return all(issubclass(kind, wanted) for kind in kinds)

    is_zoned = False
    if all_are(str):
        return Column(distinct, index, is_nominal=True)
    if all_are(bool, np.bool_):
        return Column(distinct.astype(bool), index, is_nominal=True)
    if all_are(Integral):
        values = distinct.astype(np.uint64 if distinct.max() >= 2**63 else np.int64)
    elif all_are(Real, decimal.Decimal):
        values = distinct.astype(float)
    elif all_are(datetime.date, np.datetime64) or all(
        hasattr(kind, "start_time") for kind in kinds
    ):
        is_zoned = any(getattr(time, "tzinfo", None) for time in distinct)
        values = np.array([_as_datetime64(time) for time in distinct])
    elif all_are(datetime.timedelta, np.timedelta64):
        values = np.array([np.timedelta64(getattr(span, "asm8", span)) for span in distinct])
    elif all_are(datetime.time):
        clock = (datetime.datetime.combine(datetime.date.min, time) for time in distinct)
        values = np.array([time - datetime.datetime.min for time in clock], "m8[us]")
    elif is_category or len(kinds) == 1:  # intervals, bytes, ...: known by their text
        return Column(np.array([str(value) for value in distinct], object), index, is_nominal=True)
    elif all_are(Real, str) and all(map(_spells_number, distinct)):
        values = distinct.astype(float)
    else:
        names = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"it mixes types ({names}). Convert it to numbers or to text")
    return Column(values, index, is_nominal=is_category, is_zoned=is_zoned)


def _spells_number(value: Any) -> bool:
    try:
        float(value)
    except ValueError:
        return False
    return True


def _as_datetime64(time: Any) -> np.datetime64:
    time = getattr(time, "start_time", time)  # of a period
    if getattr(time, "tzinfo", None):
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(getattr(time, "asm8", time))  # which keeps pandas' nanoseconds
