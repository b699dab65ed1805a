"""What forests and boosting both promise: scikit-learn's interface, progress and interrupts."""

import inspect
import io
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

import gputree
from bench.cases import make_case
from bench.lockstep import assert_same_ensemble
from gputree.cpu import subtree
from gputree.cpu.boost import backend as boost_backend
from gputree.generated import generated_table
from gputree.workers import Workers, spans_of
from tests.conftest import needs_emulator

FAMILIES = ["RandomForest", "ExtraTrees", "HistGradientBoosting"]
NAMES = [family + task for family in FAMILIES for task in ("Classifier", "Regressor")]
BOTH_KINDS = ["forest", "boosting"]


def small(name, library=gputree, **parameters):
    size = {"max_iter": 20, "min_samples_leaf": 3} if "Boosting" in name else {"n_estimators": 6}
    return getattr(library, name)(**size, **parameters)


def expected_failures(model):
    """scikit-learn's own fail these too."""
    if isinstance(model, gputree.ExtraTreesClassifier | gputree.ExtraTreesRegressor):
        return {}
    reason = "a draw of rows, and the least rows in a leaf, count rows rather than weights"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks([small(name) for name in NAMES], expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_every_name_and_default_is_there(name):
    X, y = load_iris(return_X_y=True, as_frame=True)
    ours, theirs = (small(name, library).fit(X, y) for library in (gputree, ensemble))
    idle = {"class_weight"}  # its regression forests have one
    assert {each for each in dir(theirs) if not each.startswith("_")} - idle <= set(dir(ours))
    defaults = {**type(theirs)().get_params(), "categorical_features": "from_dtype"}
    assert defaults.items() <= type(ours)().get_params().items()
    assert list(inspect.signature(ours.fit).parameters) == list(
        inspect.signature(theirs.fit).parameters
    )


def towns():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "town": random.choice(["Aue", "Bray", "Cork", "Derry", None], 400),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(90, size=400), "D"),
            "size": pd.array(random.choice([1, 2, 3, None], 400), "Int64"),
        }
    )
    is_late = table["day"] > "2024-02-10"
    return table, np.where(table["town"].isin(["Aue", "Cork"]), "a", np.where(is_late, "b", "c"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_raw_table_is_matched_by_name_and_value(family):
    table, y = towns()
    model = small(family + "Classifier", random_state=0).fit(table, y)
    assert model.score(table, y) > 0.97
    recoded = table.assign(town=pd.Categorical(table["town"], ["Derry", "Cork", "Bray", "Aue"]))
    assert_array_equal(model.predict_proba(recoded), model.predict_proba(table))
    unseen, absent = (model.predict_proba(table.assign(town=town)) for town in ("Ely", None))
    assert_array_equal(unseen, absent)
    with pytest.raises(ValueError, match="size stands where town stood"):
        model.predict(table[["size", "day", "town"]])


@pytest.mark.parametrize("name", ["ExtraTreesRegressor", "HistGradientBoostingRegressor"])
def test_a_warm_start_learns_from_later_nanoseconds(name):
    ticks, y = 1_700_000_000_000_000_001 + 3 * np.arange(400), np.arange(400) // 100 % 2
    table, size = (
        pd.DataFrame({"time": pd.to_datetime(ticks)}),
        "max_iter" if "Boost" in name else "n_estimators",
    )
    model = small(name, warm_start=True, random_state=0).set_params(**{size: 1})
    first = model.fit(table[:200], y[:200]).predict(table)
    model.set_params(**{size: 60}).fit(table[200:], y[200:])
    assert model.score(table[200:], y[200:]) > 0.99
    assert_array_equal(
        next(model.staged_predict(table)) if "Boost" in name else model[0].predict(table), first
    )
    with pytest.raises(ValueError, match="cannot change which features are categorical"):
        model.set_params(categorical_features=["time"], **{size: 61}).fit(table, y)


def test_a_forest_cuts_wide_integers_halfway_and_keeps_only_those_values():
    X = 2**62 + 1 + 10 * np.arange(4000)[:, None]
    model = gputree.RandomForestRegressor(2, bootstrap=False).fit(X, np.arange(4000) > 9)
    assert model.predict(X[9] + np.array([[5], [6]])).tolist() == [0, 1]
    assert len(pickle.dumps(model)) < 4000


def test_a_stand_in_for_standard_error_needs_no_isatty(monkeypatch):
    monkeypatch.setattr(sys, "stderr", object())
    assert len(gputree.RandomForestRegressor(2).fit([[0], [1]], [0, 1])) == 2


def test_an_interrupt_does_not_wait_for_a_thread_that_cannot_stop():
    may_end = threading.Event()
    with pytest.raises(KeyboardInterrupt), Workers(2) as workers:
        started = threading.Event()

        def task(_span):
            if threading.current_thread() is threading.main_thread():
                started.wait()
                raise KeyboardInterrupt
            started.set()
            may_end.wait(60)

        workers.run(task, spans_of(2, 1))
    (left,) = (thread for thread in threading.enumerate() if thread.name.startswith("gputree"))
    may_end.set()
    left.join()


def test_stored_models_still_predict():
    table, y = towns()
    stored = pickle.loads(Path(__file__).with_name("ensembles_format_2.pickle").read_bytes())
    for model, shares in stored:
        np.testing.assert_allclose(model.predict_proba(table[:20]), shares, 1e-14)
        assert model.score(table, y) > 0.9
    assert "town" in gputree.export_text(stored[0][0].estimators_[1])


@pytest.mark.parametrize("case", BOTH_KINDS)
@pytest.mark.parametrize(
    ("stream", "verbose", "delay", "is_shown"),
    [
        *[("terminal", 0, 0, True), ("notebook", 0, 0, True), ("pipe", 1, 999, True)],
        *[("terminal", 0, 999, False), ("terminal", -1, 0, False), ("pipe", 0, 0, False)],
    ],
)
def test_a_long_fit_shows_progress_to_a_person(
    case, stream, verbose, delay, is_shown, tune, monkeypatch
):
    module = "ipykernel.iostream" if stream == "notebook" else __name__
    members = {"isatty": lambda _: stream == "terminal", "__module__": module}
    model, data = make_case(case, 50, verbose=verbose, device="cpu")
    monkeypatch.setattr(sys, "stderr", type("Stream", (io.StringIO,), members)())
    tune("progress", DELAY_SECONDS=delay)
    n_threads = threading.active_count()
    model.fit(*data)
    assert ("0/3" in sys.stderr.getvalue()) == is_shown
    assert ("3/3" in sys.stderr.getvalue()) or verbose < 1
    assert threading.active_count() == n_threads


@pytest.mark.usefixtures("hears_interrupts", "teams")
@pytest.mark.parametrize(
    ("case", "module", "name"),
    [("forest", subtree, "_grow"), ("boosting", boost_backend, "grow_tree")],
)
def test_an_interrupt_ends_the_fit_and_keeps_the_model(case, module, name, monkeypatch, tune):
    model, data = make_case(case, 300, device="cpu", n_jobs=2)
    expected, run, calls = pickle.loads(pickle.dumps(model.fit(*data))), getattr(module, name), []

    def interrupt(*arguments):
        """The other member of a team is left at a barrier."""
        calls.append(1)
        if len(calls) == 4:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            stop = arguments[6].stop[0] if case == "forest" else arguments[4].stop
            while not stop[0]:
                threading.Event().wait(0.01)
        return run(*arguments)

    tune("cpu.boost.backend", _QUICK_CELLS=0)
    model.set_params(**{"n_estimators" if case == "forest" else "max_iter": 10**5})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, name, interrupt)
        model.fit(*data)
    assert len(calls) < 1000
    assert not any(thread.name.startswith("gputree") for thread in threading.enumerate())
    assert_same_ensemble(expected, model)


@pytest.mark.usefixtures("teams")
def test_a_member_that_fails_does_not_leave_its_team_waiting(monkeypatch):
    run = boost_backend.grow_tree

    def fail(*arguments):
        if arguments[5].member == 1:
            raise MemoryError
        return run(*arguments)

    monkeypatch.setattr(boost_backend, "grow_tree", fail)
    model, data = make_case("boosting", 300, device="cpu", n_jobs=3)
    with pytest.raises(MemoryError):
        model.fit(*data)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")  # NumPy's threads
@pytest.mark.parametrize("case", BOTH_KINDS)
def test_fits_in_four_threads_and_in_a_forked_child_match(case):
    def fit(seed):
        model, data = make_case(case, 60_000, seed, device="cpu", n_jobs=2)
        return model.fit(*data)

    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(fit, range(4)))
    for seed, model in enumerate(models):
        assert_same_ensemble(fit(seed), model)
    if hasattr(os, "fork") and not (child := os.fork()):
        try:
            assert_same_ensemble(fit(0), models[0])
            os._exit(0)
        finally:
            os._exit(1)
    assert not hasattr(os, "fork") or os.waitpid(child, 0)[1] == 0


@needs_emulator
@pytest.mark.usefixtures("histograms_early")
def test_a_forests_trees_share_their_launches_as_far_as_memory_allows(tune):
    from tests.emulator.driver import launch_counts

    def count_launches(n_trees):
        launch_counts.clear()
        model = gputree.RandomForestClassifier(n_trees, max_depth=2, random_state=0, device="cuda")
        model.fit(*generated_table(300, 12))
        return launch_counts["gputree.kernels.partition", "_scatter"]

    assert count_launches(1) == count_launches(6) == 2
    tune("kernels.backend", BATCH_BYTES=250_000)
    assert count_launches(6) == 4


@pytest.mark.parametrize("case", BOTH_KINDS)
def test_a_table_on_the_gpu_trains_there_and_frees_its_memory(case, cupy):
    model, (X, y, _) = make_case(case, 150)
    expected = pickle.loads(pickle.dumps(model.fit(X, y)))
    X, y, pool = cupy.asarray(X), cupy.asarray(y), cupy.get_default_memory_pool()
    used = pool.used_bytes()
    assert model.fit(X, y).device_ == "cuda"
    assert pool.used_bytes() == used
    assert_same_ensemble(expected, model)
    try:
        pool.free_all_blocks()
        pool.set_limit(used + 6000)
        assert_same_ensemble(expected, model.fit(X, y))
        assert model.device_ == "cpu"
    finally:
        pool.set_limit(0)


@pytest.mark.parametrize("case", ["forest, five classes", "forest, regression", "boosting"])
def test_trees_in_shared_memory_part_float32_rows_as_the_cpu_does(cupy, case):
    """The thresholds are float64, and the rows lie on both sides of them by one float32 step."""
    model, (X, y, _) = make_case(case, 150, device="cpu")
    model.set_params(**{"max_iter" if case == "boosting" else "n_estimators": 5})
    X = X * [1, 1e38, 1e-46, 1e-40, -1.1, 1]
    model.fit(X, y)
    grove = vars(model).get("_grove") or model._forest.grove
    with np.errstate(over="ignore"):
        near = grove.ensemble.routes["threshold"].astype(np.float32)
        rows = np.repeat(X.astype(np.float32), 3, axis=0)
    random, features = np.random.default_rng(0), grove.ensemble.routes["feature"]
    for feature in np.unique(features[features >= 0]):
        own = near[features == feature]
        steps = [np.nextafter(own, np.float32(end)) for end in (-np.inf, np.inf)]
        rows[::2, feature] = random.choice(np.concatenate([own, *steps]), len(rows[::2]))
    sums = grove.sums(cupy.asarray(rows), True, 1).get()
    assert_array_equal(sums, grove.sums(rows, False, 1))
