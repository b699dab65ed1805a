"""Dask's frames and arrays are read as the computed table would be, to fit and to predict."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gputree
from bench.lockstep import assert_same_model
from gputree import cli
from gputree.generated import generated_table
from tests.cluster.fits import as_frame, check, partitioned

_SHUFFLED = []


def _shuffle(part):
    _SHUFFLED.append(len(part))
    return part.sample(frac=1)


def mixed_frame(n_rows=1200):
    random = np.random.default_rng(0)
    signal = random.standard_normal(n_rows)
    frame = pd.DataFrame(
        {
            "float": (signal + random.standard_normal(n_rows)).astype(np.float32),
            "text": pd.Series([f"k{row // 40}" for row in range(n_rows)]).where(
                np.arange(n_rows) >= 300
            ),
            "category": pd.Categorical(random.integers(5, size=n_rows) + np.arange(n_rows) // 400),
            "flag": np.arange(n_rows) > 1000,
            "nullable": pd.array(np.where(signal > 1, None, (signal * 9).astype(int)), "Int64"),
            "large": 2**60 + np.argsort(np.argsort(signal + random.standard_normal(n_rows))),
            "time": pd.Timestamp("2024-01-01", tz="UTC")
            + pd.to_timedelta(signal.round(1) * 1e9 + 1, "ns"),
        }
    )
    labels = np.where(
        signal + random.standard_normal(n_rows) + frame["category"].cat.codes % 2 > 0.5, "yes", "no"
    )
    return frame, pd.Series(np.where(np.arange(n_rows) > 1150, "rare", labels))


def cut_frame(frame, borders):
    parts = [frame[start:stop] for start, stop in pairwise([0, *borders, len(frame)])]
    if frame.ndim == 2:
        parts = [
            own.assign(category=own["category"].cat.remove_unused_categories()) for own in parts
        ]
    return as_frame(parts)


MODELS = [
    gputree.DecisionTreeClassifier(class_weight={"rare": 0}, ccp_alpha=1e-3),
    gputree.RandomForestClassifier(2, class_weight="balanced", random_state=0),
    gputree.HistGradientBoostingClassifier(
        max_iter=2, max_bins=8, early_stopping=True, random_state=0
    ),
]


@pytest.mark.usefixtures("cluster", "histograms_early")
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_categories_and_classes_are_gathered_across_partitions(model, tmp_path):
    X, y = mixed_frame()
    spread = cut_frame(X, [0, 200, 200, 700, 1100]), cut_frame(y, [500, 1140])
    model = check(model, (X, y), spread)
    assert list(model.classes_) == ["no", "rare", "yes"]
    gputree.save(model, tmp_path / "model")
    for method in ("predict", "predict_proba"):
        lazy = getattr(gputree.load(tmp_path / "model"), method)(spread[0])
        assert lazy.compute().index.equals(X.index)
        assert_array_equal(lazy.compute(), getattr(model, method)(X))
    assert model.score(*spread) == pytest.approx(model.score(X, y), abs=1e-12)


@pytest.mark.usefixtures("cluster", "histograms_early")
@pytest.mark.parametrize(
    ("model", "length"), [(MODELS[1], "n_estimators"), (MODELS[2], "max_iter")]
)
def test_a_warm_start_goes_on_as_on_one_machine(model, length):
    (X, y), models = mixed_frame(), []
    for data in ((X, y), (cut_frame(X, [400, 800]), y)):
        models.append(clone(model).set_params(warm_start=True).fit(*data))
        models[-1].set_params(**{length: 4}).fit(*data)
    assert_same_model(*models)


@pytest.mark.usefixtures("cluster")
def test_chunks_of_unknown_size_of_some_columns_and_of_integers_work():
    X, y = generated_table(3000, 12, 0)
    X, keep = (X * 100).astype(np.int64), y > 0
    spread, marks = da.from_array(X, (700, 5)), da.from_array(keep, 700)
    model = gputree.DecisionTreeRegressor(max_depth=5)
    check(model, (X[keep], y[keep], 2.0), (spread[marks], da.from_array(y, 700)[marks], 2.0))
    X[2500:, 0] += 2**60
    model = check(model, (X, y), (da.from_array(X, (700, 5)), y))
    weights = np.abs(y) * (np.arange(3000) > 800)
    assert model.score(da.from_array(X, 700), y, weights) == pytest.approx(
        model.score(X, y, weights)
    )


@pytest.mark.usefixtures("cluster")
def test_steps_that_x_and_y_share_run_once():
    X, y = generated_table(900, 12)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    _SHUFFLED.clear()
    spread = dd.from_pandas(frame, npartitions=3).map_partitions(_shuffle, meta=frame[:0])
    model = gputree.DecisionTreeClassifier().fit(spread.drop(columns="y"), spread["y"])
    assert len(_SHUFFLED) == 3
    assert model.score(frame.drop(columns="y"), y) == 1


@pytest.mark.usefixtures("cluster")
def test_rows_stay_matched_after_a_shuffle_or_the_fit_is_refused():
    X, y = generated_table(900, 12)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, key=np.arange(900) % 7)
    spread = dd.from_pandas(frame, npartitions=5).shuffle("key", npartitions=3)
    table, model = spread.drop(columns=["y", "key"]), gputree.DecisionTreeClassifier()
    both = spread.assign(predicted=model.fit(table, spread["y"]).predict(table)).compute()
    assert_array_equal(both["predicted"], both["y"])
    assert model.score(frame.drop(columns=["y", "key"]), y) == 1
    for apart in (spread["y"].values, y):
        with pytest.raises(ValueError, match="X and y might not match"):
            model.fit(table, apart)


def test_prediction_is_lazy_and_needs_no_cluster():
    X, y = generated_table(600, 12, 3)
    frame, model = pd.DataFrame(X).add_prefix("x"), gputree.DecisionTreeClassifier(max_depth=3)
    _SHUFFLED.clear()
    model.fit(frame, y).predict(
        dd.from_pandas(frame, npartitions=3).map_partitions(_shuffle, meta=frame[:0])
    )
    assert not _SHUFFLED
    spread, expected = dd.from_pandas(frame, npartitions=3), model.predict(frame)
    with_column = spread.assign(predicted=model.predict(spread))
    with pytest.raises(ValueError, match="x0 stands where"):
        model.predict(spread[frame.columns[[1, 0, *range(2, 12)]]])
    model.fit(X, np.column_stack([y, y > 0]))
    assert_array_equal(with_column.compute(scheduler="sync")["predicted"], expected)
    (spread,) = partitioned([X], 0)
    for ours, theirs in zip(model.predict_proba(spread), model.predict_proba(X), strict=True):
        assert ours.chunks[0] == spread.chunks[0]
        assert_array_equal(ours.compute(scheduler="sync"), theirs)
    assert_array_equal(model.apply(spread).compute(scheduler="sync"), model.apply(X))


@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize("blank", [slice(0, 300), slice(300, 450)])
def test_objects_after_many_missing_values_keep_their_kind(blank):
    y = np.arange(900.0) % 50
    days = (np.datetime64("2024-01-01") + (y % 7).astype(int)).astype(object)
    X = pd.DataFrame({"amount": y // 7 / 4, "day": days}, dtype=object)
    X.iloc[blank] = None
    with dask.config.set({"dataframe.convert-string": False}):
        spread = dd.from_pandas(X, npartitions=3), y
        assert check(gputree.DecisionTreeRegressor(), (X, y), spread).is_categorical_ is None


@pytest.mark.parametrize("algorithm", ["cart", "boosting"])
def test_the_command_gives_the_same_model_with_a_scheduler(cluster, algorithm, tmp_path, capsys):
    X, y = mixed_frame()
    frame = X.assign(spelled=X["float"].round(2).astype(str), label=y.where(y.index % 50 > 0))
    frame["spelled"] = frame["spelled"].where(frame.index >= 100)
    frame = frame.assign(
        day=(X["time"] + pd.to_timedelta(X["float"].round(), "D")).dt.date, blank=""
    )
    if algorithm == "boosting":
        frame["label"] = frame["label"].map({"no": "01", "yes": "2.0", "rare": "3"})
    (folder := tmp_path / "table").mkdir()
    for number in range(12):
        frame[100 * number : 100 * number + 100].to_parquet(folder / f"part.{number}.parquet")
    command = [
        "fit",
        str(folder),
        "--target",
        "label",
        "--algorithm",
        algorithm,
        "--max-depth",
        "5",
    ]
    command += ["--max-iter", "2"] * (algorithm == "boosting")
    cli.main([*command, "--out", str(tmp_path / "alone")])
    cli.main(
        [*command, "--out", str(tmp_path / "spread"), "--scheduler", cluster.scheduler.address]
    )
    assert_same_model(gputree.load(tmp_path / "alone"), gputree.load(tmp_path / "spread"))
    shown = capsys.readouterr()
    assert (
        shown.err.count("left out 24 rows") == shown.out.count("numbers, 98 missing: spelled") == 2
    )
