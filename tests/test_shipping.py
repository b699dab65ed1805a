"""SQL, ONNX and scikit-learn's own estimators give `predict`'s answers, or refuse."""

import pickle
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import pandas as pd
import pyarrow
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from tests import zoo


def in_sqlite(expression, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("t", database, index=False)
        return [row[0] for row in database.execute(f"SELECT {expression} FROM t ORDER BY rowid")]


def in_duckdb(expression, X):
    columns = {name: own.to_numpy() if own.dtype == float else own for name, own in X.items()}
    with duckdb.connect() as database:  # floats keep their NaNs
        database.register("t", pyarrow.table({**columns, "row": np.arange(len(X))}))
        return [
            row[0] for row in database.sql(f"SELECT {expression} FROM t ORDER BY row").fetchall()
        ]


def in_onnxruntime(model, X):
    onnxruntime = pytest.importorskip("onnxruntime")
    onnx.checker.check_model(graph := gputree.to_onnx(model), full_check=True)
    session, feeds = onnxruntime.InferenceSession(graph.SerializeToString()), {}
    for given in session.get_inputs():
        own = X if given.name == "X" else X[given.name]
        is_text = "string" in given.type
        feeds[given.name] = own.fillna("").to_numpy(object) if is_text else np.asarray(own, float)
    return session.run(None, feeds)


def assert_predicts(model, X, answers):
    expected = model.predict(X)
    if expected.dtype.kind == "f":
        return assert_allclose(answers, expected, 1e-14)
    return assert_array_equal(answers, expected)


@pytest.fixture(params=[in_sqlite, in_duckdb])
def query(request):
    return request.param


@pytest.mark.parametrize("kind", [*zoo.BINARY, "C4.5 rules", "C5.0 rules"])
def test_sql_predicts(kind, query):
    model, X = zoo.fitted(kind), zoo.new_rows(kind)
    assert_predicts(model, X, query(gputree.export_sql(model), X))


@pytest.mark.parametrize("kind", ["ID3", "C4.5", "C5.0"])
def test_sql_refuses_fractional_rows_or_gives_them_null(kind, query):
    model, X = zoo.fitted(kind), zoo.new_rows(kind)
    with pytest.raises(ValueError, match="fractions"):
        gputree.export_sql(model)
    stops = model.tree_.feature[model.apply(X)]
    spreads = (stops >= 0) & X.replace("new", None).isna().to_numpy()[
        np.arange(len(X)), np.maximum(stops, 0)
    ]
    expected = np.where(spreads, None, model.predict(X)).tolist()
    assert query(gputree.export_sql(model, null_if_missing=True), X) == expected
    assert spreads.any() == (kind != "ID3")


def test_sql_keeps_dates_wide_integers_and_infinities_exact(query):
    steps = np.arange(12)
    for column in (
        pd.Timestamp("2024-01-01") + pd.to_timedelta(steps * 7, "h"),
        2**60 + steps,
        np.r_[-np.inf, 1 + steps[:9] * 2.0**-52, np.inf, np.nan],
    ):
        X = pd.DataFrame({"x": column})
        model = gputree.DecisionTreeClassifier().fit(X, steps % 2)
        assert query(gputree.export_sql(model), X) == (steps % 2).tolist()


def test_sql_agrees_on_values_finer_than_those_of_training(query):
    steps = np.arange(12)
    days = pd.Series(np.datetime64("2024-01-01") + steps)
    for trained, asked in ((steps, steps + 0.3), (days.dt.date, days + pd.Timedelta(hours=6))):
        model = gputree.DecisionTreeClassifier().fit(pd.DataFrame({"x": trained}), steps % 2)
        X = pd.DataFrame({"x": asked})
        assert_predicts(model, X, query(gputree.export_sql(model, table="t"), X))


def test_a_tree_2000_levels_deep_goes_everywhere(query, tmp_path):
    X, y = pd.DataFrame({"x": np.arange(2001.0)}), np.arange(2001) % 2
    model = gputree.DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == 2000
    assert query(gputree.export_sql(model), X) == in_onnxruntime(model, X)[0].tolist() == y.tolist()
    gputree.save(model, tmp_path / "deep")
    assert gputree.to_sklearn(gputree.load(tmp_path / "deep")).score(X, y) == 1
    assert gputree.export_rules(model).count("\n") == 2001
    assert gputree.export_text(model, max_depth=None).count("class") == 2001
    assert gputree.export_graphviz(model).count("->") == 4000


def test_sql_adds_up_more_trees_than_a_database_nests(query):
    X = pd.DataFrame({"x": np.arange(40.0)})
    model = gputree.HistGradientBoostingRegressor(max_iter=1100, learning_rate=0.001).fit(X, X.x)
    assert_allclose(query(gputree.export_sql(model), X), model.predict(X), 1e-12)


@pytest.mark.parametrize("is_numeric", [False, True])
@pytest.mark.parametrize("kind", zoo.BINARY)
def test_onnx_predicts(kind, is_numeric):
    model, X = zoo.fitted(kind, is_numeric), zoo.new_rows(kind, is_numeric)
    answers, *shares = in_onnxruntime(model, X)
    assert_predicts(model, X, answers)
    if shares:
        assert_allclose(shares[0], model.predict_proba(X), 1e-13)


def test_a_lone_leaf_goes_everywhere(query):
    X = pd.DataFrame({"x": [0.0, 1.0]})
    model = gputree.DecisionTreeRegressor().fit(X, [3, 3])
    assert query(gputree.export_sql(model), X) == in_onnxruntime(model, X)[0].tolist() == [3, 3]
    assert gputree.export_rules(model) == "always 3 (2 rows)\n"


@pytest.mark.parametrize("kind", zoo.BINARY)
def test_scikit_learns_twin_predicts_float32_rows_alike(kind):
    model, X = zoo.fitted(kind, True), zoo.new_rows(kind, True).astype(np.float32).clip(-9, 9)
    twin = gputree.to_sklearn(model, X if "boosting" in kind else None)
    twin = pickle.loads(pickle.dumps(twin))
    assert (
        type(twin).__module__.startswith("sklearn") and type(twin).__name__ == type(model).__name__
    )
    assert_predicts(model, X, twin.predict(X))
    if "boosting" not in kind:
        assert_allclose(twin.feature_importances_, model.feature_importances_)


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("kind", [gputree.DecisionTreeClassifier, gputree.RandomForestClassifier])
@pytest.mark.parametrize("border", [31, 40, 75])
def test_a_split_that_float32_would_blur_is_refused(kind, border, device):
    X = 20240100.0 + np.arange(100).repeat(3)[:, None]
    model = kind(
        max_bins=15,
        device=device,
        random_state=0,
        **({"n_estimators": 2} if "For" in kind.__name__ else {}),
    )
    y = X[:, 0] > 20240100 + border
    with pytest.raises(ValueError, match=r"'feature_0' at 202401.* float32"):
        gputree.to_sklearn(pickle.loads(pickle.dumps(model.fit(X, y))))
    assert gputree.to_sklearn(model.fit(X - 2e7, y)).score(X - 2e7, y) > 0.98


@pytest.mark.parametrize(
    ("export", "kind", "message"),
    [
        (gputree.to_sklearn, "tree", "holds categories"),
        (gputree.to_sklearn, "C4.5", "multiway"),
        (gputree.to_onnx, "C4.5", "fractions"),
        (gputree.export_sql, "C5.0 boosted", "several trials"),
    ],
)
def test_what_cannot_be_expressed_is_refused(export, kind, message):
    with pytest.raises(ValueError, match=message):
        export(zoo.fitted(kind))
