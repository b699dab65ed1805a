"""A cluster gives the single machine's model, however its work is shared out."""

import threading
import warnings
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest

import gputree
from bench.cases import BOOSTING, CASES, FORESTS, make_case
from bench.lockstep import assert_same_model
from gputree.cluster import source, station, store
from gputree.cluster.store import FileStore
from gputree.generated import generated_table
from tests.cluster.fits import check, partitioned

EVERY_CASE = CASES | FORESTS | BOOSTING


ONE_OUTPUT = [name for name, case in EVERY_CASE.items() if case.n_outputs == 1]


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


@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize("n_held", [2, 200])
def test_validation_rows_may_be_spread_too(n_held):
    model, (X, y, weights) = make_case("boosting, three classes", 900, device="cpu")
    validation = {"X_val": X[:n_held], "y_val": y[:n_held], "sample_weight_val": weights[:n_held]}
    model = check(model.set_params(subsample=0.6), (X[200:], y[200:], weights[200:]), **validation)
    assert len(model.validation_score_) == 3


def _fit_in_task(X, y):
    return gputree.DecisionTreeClassifier().fit(da.from_array(X, 100), y)


def test_tasks_can_fit_while_they_hold_every_thread(cluster):
    X, y = generated_table(300, 12)
    for model in cluster.gather([cluster.submit(_fit_in_task, X, y, pure=False) for _ in range(6)]):
        assert_same_model(gputree.DecisionTreeClassifier().fit(X, y), model)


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
