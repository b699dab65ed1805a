"""Where a fit runs, where results lie, and what is said when a GPU cannot be used."""

import gc
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bench.cases import make_case
from bench.lockstep import assert_same_tree
from gputree import CudaMemoryError, CudaUnavailableError, DecisionTreeClassifier, devices
from tests.conftest import needs_emulator


@pytest.mark.parametrize(
    "case", ["two classes", "five classes, entropy, weights", "regression, weights"]
)
def test_gpu_arrays_in_give_gpu_arrays_out(device, cupy, case):
    model, data = make_case(case, 150, device="cpu")
    expected = model.fit(*data).tree_
    X, y, weights = (None if array is None else cupy.asarray(array) for array in data)
    assert_same_tree(expected, model.set_params(device=device).fit(X, y, weights).tree_)
    assert model.device_ == device
    for method in {"apply", "predict", "predict_proba"} & set(dir(model)):
        on_gpu, on_host = getattr(model, method)(X), getattr(model, method)(data[0])
        assert isinstance(on_gpu, cupy.ndarray) and isinstance(on_host, np.ndarray)
        assert_array_equal(on_gpu.get(), on_host, strict=True)
    assert model.score(X, y, weights) == model.score(*data)


@pytest.mark.parametrize("rows", [np.s_[::2], np.s_[::-2]])
def test_strided_gpu_arrays_and_text_labels(cupy, rows):
    X = cupy.asarray(np.arange(40.0).reshape(10, 4))[rows, 1:3]
    labels = np.array(list("aabbc"))
    assert_array_equal(DecisionTreeClassifier(device="cuda").fit(X, labels).predict(X), labels)


@pytest.mark.parametrize("labels", [[5, 9, 2], [0, 10**6, 7], [1.0, 2.0, 1.0]])
def test_labels_are_numbered_on_the_gpu(cupy, labels):
    X, y = cupy.asarray(np.arange(3)[:, None]), cupy.asarray(np.array(labels))
    assert DecisionTreeClassifier(device="cuda").fit(X, y).predict(X).get().tolist() == labels


def test_another_librarys_gpu_array_stays_on_the_gpu(cupy):
    class Foreign:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    X = Foreign(cupy.asarray(np.eye(2)))
    assert DecisionTreeClassifier(device="cuda").fit(X, [3, 4]).predict(X).get().tolist() == [3, 4]


def test_subnormal_weights_on_the_gpu_are_not_zero(cupy):
    weights = cupy.asarray(np.float32([1, 1e-42]))
    assert DecisionTreeClassifier().fit([[0], [1]], [0, 1], weights).get_n_leaves() == 2


def test_bad_gpu_targets_are_named(cupy):
    with pytest.raises(ValueError, match="y contains NaN at row 1"):
        DecisionTreeClassifier().fit(cupy.asarray(np.eye(2)), cupy.asarray(np.array([0, np.nan])))


def test_auto_takes_the_gpu_for_large_tables_and_those_already_there(cupy, tune):
    tune("training", AUTO_CELLS_PER_THREAD=300)
    model, (X, y, _) = make_case("two classes", 100, n_jobs=2)
    assert model.fit(X, y).device_ == "cuda"
    assert model.fit(X[:99], y[:99]).device_ == "cpu"
    assert model.fit(cupy.asarray(X[:9]), y[:9]).device_ == "cuda"


@pytest.fixture
def pool(cupy):
    pool = cupy.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(size=0)


def test_without_memory_cuda_says_so_and_auto_takes_the_cpu(pool, tune):
    tune("training", AUTO_CELLS_PER_THREAD=0)
    model, data = make_case("two classes", 500, max_depth=2, device="cuda")
    before = pool.used_bytes()
    pool.set_limit(size=before + 30_000)
    with pytest.raises(CudaMemoryError, match=r'500 × 6 does not fit.*device="cpu"') as raised:
        model.fit(*data)
    assert raised.value and pool.used_bytes() == before  # though the traceback is still held
    assert model.set_params(device="auto").fit(*data).device_ == "cpu"
    pool.set_limit(size=0)
    assert model.fit(*data).device_ == "cuda"


@pytest.mark.usefixtures("histograms_early")
def test_a_team_without_memory_stops_the_others_and_leaves_nothing(pool, tune, monkeypatch):
    from gputree.kernels.backend import CudaBackend

    tune("kernels.backend", TEAM_ENTRIES=1)
    model, data = make_case("forest", 300, n_estimators=2, n_jobs=2, device="cuda")
    model.fit(*data)  # compiling leaves cycles
    find_cuts, calls, both = CudaBackend.find_cuts, [], threading.Barrier(2, timeout=60)

    def fail_once(backend, nodes):
        calls.append(len(nodes))
        if len(calls) <= 2 and both.wait():
            raise MemoryError
        while not stops[-1][0]:
            time.sleep(0.01)
        return find_cuts(backend, nodes)

    def noting_stop(backend, team, workers):
        stops.append(workers.stop[0])
        return fork(backend, team, workers)

    fork, stops = CudaBackend.fork, []
    monkeypatch.setattr(CudaBackend, "fork", noting_stop)
    monkeypatch.setattr(CudaBackend, "find_cuts", fail_once)
    gc.collect()
    before = pool.used_bytes()
    gc.disable()
    try:
        with pytest.raises(CudaMemoryError):
            model.fit(*data)
        assert (len(calls), pool.used_bytes()) == (2, before)
    finally:
        gc.enable()


@pytest.mark.usefixtures("histograms_early")
def test_a_fit_frees_its_gpu_memory_at_once(pool):
    model, data = make_case("regression", 200, device="cuda")
    model.fit(*data)  # compiling leaves cycles
    gc.collect()
    before = pool.used_bytes()
    gc.disable()
    try:
        model.fit(*data)
        assert pool.used_bytes() == before
    finally:
        gc.enable()


@needs_emulator
def test_without_a_gpu_cuda_says_so_and_auto_takes_the_cpu(cupy, monkeypatch, tune):
    def no_driver():
        raise cupy.cuda.runtime.CUDARuntimeError("cudaErrorInsufficientDriver")

    tune("devices", cuda_problem=devices.cuda_problem.__wrapped__)
    tune("training", AUTO_CELLS_PER_THREAD=0, cuda_problem=devices.cuda_problem)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(CudaUnavailableError, match=r"No usable NVIDIA GPU.*InsufficientDriver"):
        DecisionTreeClassifier(device="cuda").fit([[0], [1]], [0, 1])
    assert DecisionTreeClassifier().fit([[0], [1]], [0, 1]).device_ == "cpu"


@needs_emulator
@pytest.mark.usefixtures("histograms_early")
def test_launches_grow_with_levels_and_not_with_nodes():
    from tests.emulator.driver import launch_counts

    X = np.arange(2048.0)[:, None]
    launch_counts.clear()
    model = make_case("regression", 2, max_leaf_nodes=None, max_depth=7, device="cuda")[0].fit(
        X, X[:, 0]
    )
    assert model.get_n_leaves() == 128
    assert max(launch_counts.values()) <= 7
