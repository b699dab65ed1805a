"""A Dask cluster gives the single machine's model. These workers are threads of this process."""

import gc
import threading
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gputree
from bench.cases import BOOSTING, CASES, FORESTS, make_case
from bench.lockstep import assert_same_model
from gputree.cluster import station
from gputree.cluster.crew import Crew
from gputree.cluster.store import FileStore
from gputree.generated import generated_table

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
