"""What a cluster refuses, and how its fits end when something goes wrong."""

import itertools
from types import SimpleNamespace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gputree
from bench.cases import make_case
from gputree.cluster import watch
from gputree.cluster.crew import Crew
from gputree.generated import generated_table
from tests.cluster.fits import as_frame, check, partitioned
from tests.conftest import needs_emulator

_TRACEBACKS = []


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
