"""A Dask cluster gives the single machine's model. These workers are threads of this process."""

import gc
import itertools
import threading
import time
import warnings
from itertools import pairwise
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import gputree
from bench.cases import BOOSTING, CASES, FORESTS, make_case
from bench.lockstep import assert_same_model
from gputree import cli
from gputree.cluster import source, station, store, watch
from gputree.cluster.crew import Crew
from gputree.cluster.store import FileStore
from gputree.generated import generated_table
from tests.conftest import needs_emulator

EVERY_CASE = CASES | FORESTS | BOOSTING
ONE_OUTPUT = [name for name, case in EVERY_CASE.items() if case.n_outputs == 1]


@pytest.fixture(scope="module")
def client():
    options = {"processes": False, "dashboard_address": None, "memory_limit": None}
    with (
        LocalCluster(n_workers=3, threads_per_worker=2, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    """Whatever the test does, the workers must be empty afterwards."""
    yield client
    deadline = time.monotonic() + 30
    while client.cluster.scheduler.tasks or station._stations:
        gc.collect()
        assert time.monotonic() < deadline, [*client.cluster.scheduler.tasks, *station._stations]
        time.sleep(0.01)


def partitioned(arrays, seed, count=7):
    """Each in partitions of its own random sizes, one of which is empty."""
    random = np.random.default_rng(seed)

    def cut(array):
        borders = np.sort(random.integers(len(array), size=count - 2)).repeat(
            [2] + [1] * (count - 3)
        )
        sizes = tuple(np.diff([0, *borders, len(array)]).tolist())
        return da.from_array(array, (sizes, *array.shape[1:]))

    return [None if array is None else cut(array) for array in arrays]


def as_frame(parts):
    return dd.from_map(
        lambda number: parts[number], range(len(parts)), meta=parts[0][:0], enforce_metadata=False
    )


def check(model, data, spread=None, **validation):
    expected = clone(model).set_params(device="cpu").fit(*data, **validation)
    validation = dict(zip(validation, partitioned(validation.values(), 1, 3), strict=True))
    actual = clone(model).fit(*(spread or partitioned(data, 0)), **validation)
    assert_same_model(expected, actual)
    return actual


@pytest.mark.usefixtures("cluster", "histograms_early")
@pytest.mark.parametrize("case", ONE_OUTPUT)
def test_every_case_gives_the_single_machines_model(case):
    bins = {} if case in BOOSTING else {"max_bins": 31}
    check(*make_case(case, 2500, device="cpu", **bins))


@pytest.mark.usefixtures("cluster", "histograms_early")
@pytest.mark.parametrize(
    "case", ["two classes", "categories, regression", "forest, five classes", "boosting, quantile"]
)
@pytest.mark.parametrize("n_rows", [3, 30, 1500])
def test_sorted_rows_leave_workers_without_entries_in_some_nodes(case, n_rows):
    model, data = make_case(case, 1500, seed=3, device="cpu")
    order = np.argsort(data[0][:n_rows, 0])
    data = [None if own is None else own[order] for own in data]
    if data[2] is not None:
        data[2][: n_rows * 6 // 10] = 0
    if case in BOOSTING:
        model.set_params(early_stopping=False)
    spread = [
        None if own is None else da.from_array(own, (-(-n_rows // 3), -1)[: own.ndim])
        for own in data
    ]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        check(model, data, spread)


@pytest.mark.usefixtures("cluster", "histograms_early")
@pytest.mark.parametrize("case", ["regression, weights", "categories", "boosting, three classes"])
@pytest.mark.parametrize("n_spilling", [1, 3])
def test_spilled_rows_and_small_lots_change_nothing(case, n_spilling, tune, monkeypatch):
    tune("cluster.backend", LOT_BYTES=60_000)
    turns, in_memory = iter(range(3)), source.store_for

    def store_for(n_rows, dtypes, is_matrix):
        spills = next(turns) < n_spilling
        return FileStore(n_rows, dtypes) if spills else in_memory(n_rows, dtypes, is_matrix)

    monkeypatch.setattr(source, "store_for", store_for)
    check(*make_case(case, 2500, seed=4, device="cpu", max_bins=31))
    assert next(turns, None) is None


@pytest.mark.usefixtures("cluster", "histograms_early")
@pytest.mark.parametrize(
    "case", ["categories, regression", "forest", "boosting, quantile", "boosting, three classes"]
)
def test_workers_with_gpus_give_the_same_model(case, monkeypatch):
    lock, run = threading.RLock(), station.Station.run

    def one_at_a_time(self, *arguments):  # the emulator is one device
        with lock:
            return run(self, *arguments)

    monkeypatch.setattr(station.Station, "run", one_at_a_time)
    model, data = make_case(case, 1000, seed=5, device="cuda", max_bins=15)
    assert check(model, data).device_ == "cuda"


@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize("is_weighted", [False, True])
def test_edges_come_from_the_same_sample_of_a_large_table(is_weighted):
    X, y = generated_table(80_000, 12, 0)
    data = X, y, np.random.default_rng(0).exponential(size=len(y)).round(1) if is_weighted else None
    check(gputree.DecisionTreeRegressor(max_depth=4), data)
    check(gputree.HistGradientBoostingRegressor("absolute_error", max_iter=2, random_state=0), data)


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
@pytest.mark.parametrize("n_held", [2, 200])
def test_validation_rows_may_be_spread_too(n_held):
    model, (X, y, weights) = make_case("boosting, three classes", 900, device="cpu")
    validation = {"X_val": X[:n_held], "y_val": y[:n_held], "sample_weight_val": weights[:n_held]}
    model = check(model.set_params(subsample=0.6), (X[200:], y[200:], weights[200:]), **validation)
    assert len(model.validation_score_) == 3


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


_SHUFFLED = []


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


def _fit_in_task(X, y):
    return gputree.DecisionTreeClassifier().fit(da.from_array(X, 100), y)


def test_tasks_can_fit_while_they_hold_every_thread(cluster):
    X, y = generated_table(300, 12)
    for model in cluster.gather([cluster.submit(_fit_in_task, X, y, pure=False) for _ in range(6)]):
        assert_same_model(gputree.DecisionTreeClassifier().fit(X, y), model)


def _shuffle(part):
    _SHUFFLED.append(len(part))
    return part.sample(frac=1)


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
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (gputree.DecisionTreeRegressor(criterion="absolute_error"), "criterion='absolute_error'"),
        (gputree.ExtraTreesRegressor(criterion="absolute_error"), "criterion='absolute_error'"),
        (gputree.DecisionTreeClassifier(ccp_alpha="1se"), "ccp_alpha='1se'"),
        (gputree.RandomForestClassifier(oob_score=True), "oob_score"),
        (gputree.HistGradientBoostingClassifier(scoring="accuracy"), "scoring='accuracy'"),
        (gputree.C45Classifier(), "C45Classifier"),
    ],
)
def test_a_setting_that_needs_the_whole_table_is_refused_by_name(model, name):
    with pytest.raises(ValueError, match=f"{name} cannot run on a cluster"):
        model.fit(*partitioned(generated_table(50), 0))


@pytest.mark.usefixtures("cluster")
def test_bad_input_is_named_as_on_one_machine():
    X, y = generated_table(600, 12, 0)
    spread, model = da.from_array(X, (50, -1)), gputree.DecisionTreeRegressor(max_depth=1).fit(X, y)
    before, spoiled = model.tree_, np.where(np.isin(np.arange(600), [333, 470, 520]), np.nan, y)
    mixed = as_frame([pd.DataFrame({"a": [1.0]}), pd.DataFrame({"a": ["one"]})])
    for arguments, message in [
        ((spread, da.from_array(spoiled, 70)), "y contains NaN at row 333"),
        ((spread, y, -np.isnan(spoiled).astype(int)), "sample_weight contains -1.0 at row 333"),
        ((spread, y, np.zeros(600)), "zero in every row"),
        ((spread, y[1:]), "each of the 600 rows of X. Got 599"),
        ((spread, None), "requires y"),
        ((spread, da.from_array(np.column_stack([y, y]))), "Several outputs cannot run"),
        ((spread[:0], y[:0]), "at least one row"),
        ((spread[:, 0], y), "2D Dask array"),
        ((spread.map_blocks(sparse.csr_array), y), "sparse table cannot run"),
        ((spread, as_frame([pd.Series(y[:300] > 0), pd.Series(["a"] * 300)])), "must hold numbers"),
        ((mixed, [0, 1]), "'a' .* (numbers|text) in one partition and (text|numbers) in another"),
        ((X, da.from_array(y)), "y is a Dask collection, and X is not"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(*arguments)
        assert model.tree_ is before
    with pytest.raises(TypeError, match="hold a Dask collection whole"):
        model.decision_path(spread)


@pytest.mark.usefixtures("cluster")
def test_bad_labels_are_named_as_on_one_machine():
    X, labels = da.ones((900, 1), chunks=300), pd.Series(np.arange(900) > 9, dtype="boolean")
    labels[722] = None
    for y, message in [
        (dd.from_pandas(labels, npartitions=3), "<NA> at row 722"),
        (as_frame([pd.Series([1] * 300), pd.Series(["a"] * 600)]), "Unknown label type"),
    ]:
        with pytest.raises(ValueError, match=message):
            gputree.DecisionTreeClassifier().fit(X, y)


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


@pytest.mark.usefixtures("cluster")
def test_a_worker_with_another_version_is_refused(tune):
    tune("cluster.crew", source_checksum=lambda: 1234)
    with pytest.raises(RuntimeError, match="another version of gputree"):
        gputree.DecisionTreeClassifier().fit(*partitioned(generated_table(50), 0))


@pytest.mark.usefixtures("cluster", "histograms_early")
@pytest.mark.parametrize("after", [1, 4, 12])
def test_an_interrupted_fit_frees_the_workers_while_its_traceback_lives(after, monkeypatch):
    flush, calls = Crew.flush, itertools.count()

    def interrupted(*arguments):
        if next(calls) == after:
            raise KeyboardInterrupt
        return flush(*arguments)

    monkeypatch.setattr(Crew, "flush", interrupted)
    model, data = make_case("two classes", 900, device="cpu")
    with pytest.raises(KeyboardInterrupt) as caught:
        model.fit(*partitioned(data, 0))
    _TRACEBACKS.append(caught)
    assert not hasattr(model, "tree_")


_TRACEBACKS = []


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


@pytest.mark.usefixtures("cluster")
def test_a_workers_memory_limit_decides_whether_it_spills(monkeypatch):
    X, y = generated_table(3000, 12)
    stores, choose = [], source.store_for
    monkeypatch.setattr(
        source, "store_for", lambda *given: stores.append(choose(*given)) or stores[-1]
    )
    for limit, kind in [(1 << 50, store.StackStore), (1 << 20, FileStore), (1000, None)]:
        worker = SimpleNamespace(memory_limit=limit, managed_bytes=int, folder=None)
        monkeypatch.setattr(store, "here", lambda worker=worker: worker)
        stores.clear()
        if kind:
            check(gputree.DecisionTreeClassifier(max_depth=2), (X, y))
            assert set(map(type, stores)) == {kind}
        else:
            with pytest.raises(MemoryError, match="even as bin codes"):
                gputree.DecisionTreeClassifier().fit(*partitioned((X, y), 0))


@pytest.mark.parametrize(
    ("state", "error", "message"),
    [
        (lambda _now: {}, gputree.WorkerLostError, "no workers"),
        (
            lambda _now: {"a": {"last_seen": 1, "status": "running"}},
            gputree.WorkerLostError,
            "at a",
        ),
        (lambda now: {"a": {"last_seen": now, "status": "paused"}}, MemoryError, "stays paused"),
    ],
    ids=["gone", "silent", "paused"],
)
def test_a_cluster_that_will_never_answer_is_given_up_within_a_minute(state, error, message, tune):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    tune("cluster.watch", time=clock)
    watching = watch.Watch(None)
    watching.ask = lambda *_, **__: {"workers": state(clock.now + 1)}
    with pytest.raises(error, match=message):
        for clock.now in range(60):
            watching.check(needs_tasks=True)
    assert clock.now > 30


@needs_emulator
@pytest.mark.usefixtures("cluster")
def test_workers_whose_gpus_are_full_train_on_their_cpus(cupy, tune, monkeypatch):
    tune("training", AUTO_CELLS_PER_THREAD=1)
    monkeypatch.setattr(cupy.get_default_memory_pool(), "_limit", 1)
    model, data = make_case("two classes", 300)
    assert check(model, data).device_ == "cpu"
    with pytest.raises(gputree.CudaMemoryError):
        model.set_params(device="cuda").fit(*partitioned(data, 0))
