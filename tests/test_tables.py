"""pandas, Polars and Arrow tables, as they are."""

import datetime
import decimal
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from bench.lockstep import assert_same_tree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor, export_text, tables


def chunked(table):
    return pa.concat_tables([table[:1], table[1:]])


LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, nullable": lambda table: table.to_pandas().convert_dtypes(),
    "Polars": pl.from_arrow,
    "Arrow": chunked,
}


@pytest.fixture(params=LIBRARIES)
def as_frame(request):
    return lambda **columns: LIBRARIES[request.param](pa.table(columns))


def mixed_columns(n_rows=300):
    random = np.random.default_rng(0)

    def some(values, kind=None):
        return pa.array(values, kind, mask=random.random(n_rows) < 0.1)

    small = random.integers(9, size=(8, n_rows))
    return {
        "text": some(np.array(list("ihgfedcba"))[small[0]]),
        "category": some(np.array(list("rstuvwxyz"))[small[1]]).dictionary_encode(),
        "flag": some(small[2] > 4),
        "count": some(small[3], pa.int16()),
        "whole": pa.array(small[4], pa.uint32()),
        "real": some(random.random(n_rows, np.float32)),
        "day": some(small[5].astype("M8[D]")),
        "time": some(small[6].astype("M8[ms]"), pa.timestamp("ms", "Asia/Tokyo")),
        "span": some(small[7].astype("m8[us]")),
    }, small.sum(axis=0)


def test_every_library_gives_the_same_tree(as_frame, device):
    columns, y = mixed_columns()
    expected = DecisionTreeRegressor(device="cpu").fit(pa.table(columns), y)
    model = DecisionTreeRegressor(device=device).fit(as_frame(**columns), y)
    assert model.tree_.is_used.all()
    assert model.is_categorical_.tolist() == [True] * 3 + [False] * 6
    assert model.feature_names_in_.tolist() == list(columns)
    assert_array_equal(model.apply(as_frame(**columns)), expected.apply(pa.table(columns)))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(pa.table(columns)), y)


def test_categories_are_matched_by_value(as_frame):
    kinds = pd.Categorical(list("abcdabcd"), list("dcbaz"))
    model = DecisionTreeRegressor().fit(pd.DataFrame({"kind": kinds}), [1, 2, 3, 4] * 2)
    for column in (pa.array(list("cab")), pa.array(list("cab")).dictionary_encode()):
        assert model.predict(as_frame(kind=column)).tolist() == [3, 1, 2]


@pytest.mark.parametrize("n_kinds", [1, 2, 5])
def test_a_category_first_seen_at_predict_is_missing(as_frame, n_kinds):
    kinds = [*"abcde"[:n_kinds] * 3, None]
    model = DecisionTreeClassifier().fit(as_frame(kind=kinds), [str(kind) for kind in kinds])
    assert model.predict(as_frame(kind=["new", None, "a"])).tolist() == ["None", "None", "a"]
    assert model.predict(as_frame(kind=[None, None])).tolist() == ["None", "None"]


def test_columns_in_another_order_are_refused(as_frame):
    model = DecisionTreeClassifier().fit(as_frame(a=["x", "y"], b=["y", "x"]), [0, 1])
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time.*- c"):
        model.predict(as_frame(a=["x"], c=["y"]))
    with pytest.raises(ValueError, match="b stands where a stood"):
        model.predict(as_frame(b=["x"], a=["y"]))
    assert model.predict(as_frame(b=["y"], a=["x"]), check_input=False).tolist() == [1]


NEIGHBOURS = {
    "int64": np.array([-(2**63), -(2**63) + 1, 0, 2**62, 2**62 + 1, 2**63 - 2, 2**63 - 1]),
    "uint64": np.array([0, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1], np.uint64),
    "nanoseconds": np.datetime64("2024-01-01", "ns") + np.array([0, 1, 2, 10**17, 10**17 + 1]),
    "durations": np.array([0, 2**60, 2**60 + 1], "m8[ns]"),
}


@pytest.mark.parametrize("kind", NEIGHBOURS)
def test_neighbouring_integers_and_times_are_told_apart(as_frame, kind):
    values, y = NEIGHBOURS[kind], np.arange(len(NEIGHBOURS[kind]))
    for X in (as_frame(value=values), values[:, None]):
        model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
        assert_array_equal(model.predict(X), y)
        cuts = sorted(map(model.tree_.cut, np.flatnonzero(model.tree_.feature == 0)))
        assert all(values[:-1] <= np.array(cuts, values.dtype)) and all(
            values[1:] > np.array(cuts, values.dtype)
        )


def test_wide_integers_on_the_gpu_and_with_nulls(cupy):
    X = 2**60 + np.arange(4)[:, None]
    model = DecisionTreeClassifier(device="cuda").fit(cupy.asarray(X), [0, 1, 0, 1])
    assert model.predict(cupy.asarray(X)).get().tolist() == [0, 1, 0, 1]
    frame = pl.DataFrame({"id": [2**60, 2**60 + 1, None]})
    assert DecisionTreeClassifier().fit(frame, [0, 1, 2]).predict(frame).tolist() == [0, 1, 2]


@pytest.mark.parametrize("trained", ["s", "us", "ns"])
@pytest.mark.parametrize("asked", ["s", "ms", "ns"])
def test_times_in_another_unit_mean_the_same(trained, asked):
    days = np.array(["2020-01-01", "2022-01-01", "2024-01-01"], f"M8[{trained}]") + np.arange(3)
    model = DecisionTreeClassifier().fit(pd.DataFrame({"day": days}), [0, 1, 2])
    others = [
        "1700-01-01",
        "2020-02-01",
        "2022-02-01",
        "2023-12-01",
        "9999" if asked != "ns" else "2200",
    ]
    others = pd.DataFrame({"day": np.array(others, f"M8[{asked}]")})
    assert model.predict(others).tolist() == [0, 0, 1, 2, 2]


def test_time_zones_are_compared_as_instants():
    times = pd.Series(pd.date_range("2024-01-01", periods=4, freq="h", tz="UTC"))
    model = DecisionTreeClassifier().fit(times.to_frame("at"), range(4))
    assert model.predict(times.dt.tz_convert("Asia/Tokyo").to_frame("at")).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match=r"'at'.* holds dates, but held dates with a time zone"):
        model.predict(times.dt.tz_localize(None).to_frame("at"))


@pytest.mark.parametrize(
    ("column", "condition"),
    [
        ([20240101, 20240102], "x <= 20240101"),
        (pd.array([2**60, 2**60 + 1], "Int64"), f"x <= {2**60}"),
        ([0.5, 1.0], "x <= 0.75"),
        ([False, True], "x = False"),
        (["a", "b"], "x = 'a'"),
        (pd.to_datetime(["2024-01-01", "2024-01-03"]), "x <= 2024-01-02"),
        (pd.to_datetime(["2024-01-01", "2024-01-02"], utc=True), "x <= 2024-01-01 12:00 UTC"),
        ([datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)], "x <= 2024-01-01"),
        ([datetime.time(8), datetime.time(10)], "x <= 9:00:00"),
        (pd.to_timedelta([1, 3], "D"), "x <= 2 days, 0:00:00"),
        ([decimal.Decimal(1), decimal.Decimal(2)], "x <= 1.5"),
        (np.array([1, 5], object), "x <= 3"),
        ([1.5, "2.5"], "x <= 2"),
        (pd.to_datetime(["2024-01-01", None]), "x is known"),
        (pd.cut([1, 2], [0, 1, 2]), "x = '(0, 1]'"),
        (pd.arrays.SparseArray([0.0, 1.0]), "x <= 0.5"),
        (pd.period_range("2024-01", periods=2, freq="M"), "x <= 2024-01-16 12:00"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_thresholds_print_in_the_columns_own_type(column, condition):
    X = pd.DataFrame({"x": column})
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert export_text(model).splitlines()[0] == f"|--- {condition}"
    assert model.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("column", "settings", "reason"),
    [
        ([1.5, "?"], {}, r"mixes types \(float, str\)"),
        ([[1], [2]], {}, "unhashable"),
        ([1j, 2j], {}, "complex128, is not supported"),
        (["a", "b"], {"categorical_features": None}, "list its column in categorical_features"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(column, settings, reason):
    with pytest.raises((TypeError, ValueError), match=f"Column 'odd' of X .*{reason}"):
        DecisionTreeClassifier(**settings).fit(
            pd.DataFrame({"fine": [1, 2], "odd": column}), [0, 1]
        )


def test_a_column_that_changes_type_is_refused():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"zip": ["01", "02", "03"]}), [0, 1, 2])
    with pytest.raises(ValueError, match=r"'zip'.* holds numbers, but held text"):
        model.predict(pd.DataFrame({"zip": [1, 2, 3]}))


@pytest.mark.parametrize("setting", [["b"], [1], [False, True], np.array(["b"], object)])
def test_categorical_features_can_be_named_numbered_or_marked(setting):
    X = pd.DataFrame({"a": [True] * 3, "b": [1, 2, 3]})
    model = DecisionTreeClassifier(categorical_features=setting).fit(X, [0, 1, 0])
    assert (model.is_categorical_.tolist(), model.get_depth()) == ([False, True], 1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [(["c"], "names 'c'"), ([2], "must be in"), ([True], "must have shape"), ([0.5], "bool, int")],
)
def test_bad_categorical_features_are_named(setting, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(categorical_features=setting).fit(
            pd.DataFrame({"a": [1], "b": [1]}), [0]
        )


def test_a_list_may_mix_text_and_numbers():
    X = [["a", 1.5], ["b", 1.5], ["a", np.nan], [None, 1.5]]
    model = DecisionTreeClassifier(categorical_features=[0]).fit(X, range(4))
    assert model.predict(X).tolist() == [0, 1, 2, 3]


def test_numeric_columns_are_read_in_place(as_frame):
    random, n_rows = np.random.default_rng(0), 100_000
    X = as_frame(**{f"x{i}": (random.random(n_rows) * 99).astype("fdqi"[i % 4]) for i in range(20)})
    X = X.combine_chunks() if isinstance(X, pa.Table) else X
    tracemalloc.start()
    tables.learn(tables.accept(X), None, None, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * n_rows * 20 / 3


def test_a_frame_gives_the_tree_of_its_matrix(device, histograms_early):  # noqa: ARG001
    X = np.random.default_rng(0).integers(50, size=(400, 5))
    y, frame = X.sum(axis=1) % 7, pd.DataFrame(X).astype(dict(enumerate("fdqiB")))[::-1]
    model = DecisionTreeClassifier(device=device)
    assert_same_tree(model.fit(X[::-1], y).tree_, model.fit(frame, y).tree_)


def test_a_model_keeps_no_values_of_columns_that_it_does_not_use():
    X = pd.DataFrame({"name": [f"secret {i}" for i in range(40)], "x": range(40)})
    assert b"secret" not in pickle.dumps(DecisionTreeClassifier().fit(X, X.x > 20))


def test_input_past_a_limit_is_refused_with_its_size(tune):
    with pytest.raises(ValueError, match="2,147,483,648 rows, and the limit is 2,147,483,647"):
        DecisionTreeClassifier().fit(np.broadcast_to(0.0, (2**31, 1)), [0])
    with pytest.raises(ValueError, match="70,000 classes, and the limit is 65,536"):
        DecisionTreeClassifier().fit(np.zeros((70_000, 1)), np.arange(70_000))
    ids = pd.DataFrame({"id": pd.Categorical(range(20_000))})
    with pytest.raises(
        ValueError, match=r"20,000 categories and y has 20,000 classes.*268,435,456"
    ):
        DecisionTreeClassifier().fit(ids, np.arange(20_000))
    tune("tables.codings", MAX_CATEGORIES=99)
    with pytest.raises(ValueError, match=r"'id'.* 20,000 categories, and the limit is 99"):
        DecisionTreeRegressor().fit(ids, np.arange(20_000))


WIDE = [2**62 + step for step in range(4)]


@pytest.mark.parametrize(
    "X",
    [
        pl.DataFrame({"x": pl.Series(WIDE, dtype=pl.Decimal(30, 0))}),
        pl.DataFrame({"x": pl.Series(WIDE, dtype=pl.Int128)}),
        pa.table({"x": pa.array([*WIDE[:3], None], pa.decimal128(30, 0))}),
        np.array([[value, 0.5] for value in WIDE], object),
        np.array([[datetime.date(2024, 1, day), pd.NA] for day in range(1, 5)], object),
        pl.DataFrame({"x": ["a\0b", "a\0c", "a", ""]}),
        pd.DataFrame({"x": pd.to_timedelta(range(4), "ns")}).astype("category"),
        pd.DataFrame({"x": pd.Categorical([1, 2, "other", 3])}),
        pa.table({"x": pa.array(list("abcd")).dictionary_encode()}),
    ],
    ids=[
        "decimal",
        "int128",
        "Arrow decimal",
        "objects",
        "object dates",
        "NUL",
        "nanoseconds",
        "mixed",
        "dictionary",
    ],
)
def test_rare_column_types_fit_and_predict_in_any_batch(X):
    model = DecisionTreeClassifier().fit(X, range(4))
    assert [model.predict(X[row : row + 1])[0] for row in range(4)] == [0, 1, 2, 3]


def test_integer_categories_match_whatever_their_sign_bit():
    X = pd.DataFrame({"x": pd.Categorical(WIDE)})
    model = DecisionTreeClassifier().fit(X, range(4))
    assert model.predict(X.astype("uint64")).tolist() == [0, 1, 2, 3]


def test_a_frame_of_targets_may_mix_types():
    y = pd.DataFrame({"a": pd.array([5, 7], "Int64"), "b": [True, False]})
    assert DecisionTreeClassifier().fit([[0], [1]], y).predict([[1]]).tolist() == [[7, 0]]


def test_a_sparse_frame_stays_sparse():
    X = pd.DataFrame(np.eye(3), columns=list("abc")).astype(pd.SparseDtype(float, 0))
    assert tables.accept(X).nnz == 3
    model = DecisionTreeClassifier().fit(X, range(3))
    assert (model.predict(X).tolist(), model.feature_names_in_.tolist()) == ([0, 1, 2], list("abc"))


def test_an_array_of_strings_is_not_taken_for_categories():
    with pytest.raises(ValueError, match=r"Column 0 .*categorical_features"):
        DecisionTreeClassifier().fit(np.array([["a", 1.5], ["b", 2.5]]), [0, 1])
