"""A cluster of real worker processes, which can be added and killed."""

import itertools
import time

import dask.array as da
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import gputree
from bench.lockstep import assert_same_model
from gputree.cluster.crew import Crew
from gputree.generated import generated_table

MODELS = [
    gputree.DecisionTreeClassifier(),
    gputree.RandomForestClassifier(2, random_state=0),
    gputree.HistGradientBoostingClassifier(max_iter=3, random_state=0),
]


def _stations():
    import gc

    from gputree.cluster import station

    gc.collect()
    return len(station._stations)


def _wait_until_empty(client):
    deadline = time.monotonic() + 60
    while client.cluster.scheduler.tasks or any(client.run(_stations).values()):
        assert time.monotonic() < deadline, "something was left on the workers"
        time.sleep(0.05)


def test_without_a_cluster_the_error_says_how_to_start_one():
    with pytest.raises(ValueError, match=r"distributed.Client\(\)"):
        gputree.DecisionTreeClassifier().fit(da.ones((4, 2)), [0, 1, 0, 1])


def test_any_number_of_workers_gives_one_model_and_a_killed_one_an_error(monkeypatch):
    X, y = generated_table(40_000, 12)
    expected = [clone(model).set_params(device="cpu").fit(X, y) for model in MODELS]
    options = {"threads_per_worker": 1, "dashboard_address": None, "memory_limit": None}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        for n_workers, rows in ((1, 30_000), (2, 7_000), (4, 2_500)):
            cluster.scale(n_workers)
            client.wait_for_workers(n_workers)
            client.direct_to_workers = n_workers != 2  # else calls go through the scheduler
            spread = da.from_array(X, (rows, -1)), da.from_array(y, 9_000)
            for model in expected:
                assert_same_model(model, clone(model).fit(*spread))
        _wait_until_empty(client)

        flush, calls = Crew.flush, itertools.count()

        def flush_after_killing(crew, *arguments):
            if next(calls) == 10:
                psutil.Process(next(iter(cluster.workers.values())).pid).kill()
            return flush(crew, *arguments)

        monkeypatch.setattr(Crew, "flush", flush_after_killing)
        model = clone(expected[0])
        with pytest.raises(gputree.WorkerLostError, match="was lost"):
            model.fit(*spread)
        assert not hasattr(model, "tree_")
        assert_same_model(expected[0], model.fit(*spread))
        _wait_until_empty(client)
