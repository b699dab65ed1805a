"""What only a real GPU can show: races, streams and leaks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gputree
from bench.lockstep import assert_same_model
from gputree.generated import generated_table
from tests.conftest import HAS_GPU

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")

MODELS = {
    "tree": gputree.DecisionTreeClassifier(),
    "regression": gputree.DecisionTreeRegressor(min_samples_leaf=3),
    "forest": gputree.RandomForestClassifier(4, random_state=0),
    "boosting": gputree.HistGradientBoostingClassifier(max_iter=10, random_state=0),
}


def fitted_on_cpu(name, n_rows):
    X, y = generated_table(n_rows, 28, {"regression": 0, "forest": 5}.get(name, 2))
    return clone(MODELS[name]).set_params(device="cpu").fit(X, y), X, y


@pytest.mark.parametrize("name", MODELS)
def test_twenty_fits_of_a_million_rows_give_the_cpus_model(name, cupy):
    expected, *data = fitted_on_cpu(name, 1_000_000)
    X, y = map(cupy.asarray, data)
    for _ in range(20):
        assert_same_model(expected, clone(expected).set_params(device="cuda").fit(X, y))


@pytest.mark.parametrize("name", MODELS)
def test_cupy_arrays_on_a_stream_of_their_own(name, cupy):
    expected, X, y = fitted_on_cpu(name, 300_000)
    busy = cupy.ones((4000, 4000))
    with cupy.cuda.Stream(non_blocking=True):
        source, rows = cupy.asarray(X), cupy.zeros(X.shape, X.dtype)
        for _ in range(200):  # so that the rows arrive late
            busy += 1
        rows += source
        model = clone(expected).set_params(device="cuda").fit(rows, cupy.asarray(y))
        assert_array_equal(model.predict(rows).get(), expected.predict(X))
    assert_same_model(expected, model)


@pytest.mark.parametrize("name", MODELS)
def test_torch_tensors_on_a_stream_of_their_own(name):
    torch = pytest.importorskip("torch")
    expected, X, y = fitted_on_cpu(name, 300_000)
    with torch.cuda.stream(torch.cuda.Stream()):
        source, targets = torch.as_tensor(X).cuda(), torch.as_tensor(y).cuda()
        rows = torch.zeros_like(source)
        torch.cuda._sleep(10**8)
        rows += source
        model = clone(expected).set_params(device="cuda").fit(rows, targets)
        predicted = model.predict(rows)
        rows.zero_()  # which must not overtake the prediction
    assert_same_model(expected, model)
    assert_array_equal(predicted.get(), expected.predict(X))


@pytest.mark.parametrize("name", MODELS)
def test_a_hundred_fits_leave_no_memory_behind(name, cupy, tune):
    tune("kernels.backend", TEAM_ENTRIES=1)
    model, X, y = fitted_on_cpu(name, 20_000)
    pool, readings = cupy.get_default_memory_pool(), []
    for _ in range(101):
        model.set_params(device="cuda").fit(X, y).predict(cupy.asarray(X))
        readings.append((pool.used_bytes(), pool.total_bytes()))
    assert readings[100][0] <= readings[0][0]
    assert readings[100][1] <= 2 * readings[5][1]


@pytest.mark.parametrize("name", MODELS)
def test_every_limit_on_memory_gives_the_model_or_a_clear_error(name, cupy, tune):
    tune("training", AUTO_CELLS_PER_THREAD=0)
    tune("kernels.backend", TEAM_ENTRIES=1)
    expected, X, y = fitted_on_cpu(name, 50_000)
    pool, devices = cupy.get_default_memory_pool(), []
    try:
        for size in np.geomspace(1e6, 2e9, 12):
            pool.free_all_blocks()
            pool.set_limit(size=pool.total_bytes() + int(size))
            if not devices:
                with pytest.raises(gputree.CudaMemoryError):
                    clone(expected).set_params(device="cuda").fit(X, y)
            model = clone(expected).set_params(device="auto").fit(X, y)
            assert_same_model(expected, model)
            devices.append(model.device_)
    finally:
        pool.set_limit(size=0)
    assert (devices[0], devices[-1]) == ("cpu", "cuda")
