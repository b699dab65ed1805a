"""A Dask cluster whose workers are threads of this process."""

import gc
import time

import pytest
from distributed import Client, LocalCluster

from gputree.cluster import station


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
