"""`device` runs a test on the CPU and on CUDA: a real GPU if there is one, else the emulator."""

import gc
import importlib.util
import os
import signal

import pytest


def _has_gpu():
    if os.environ.get("GPUTREE_EMULATE") or not importlib.util.find_spec("cupy"):
        return False
    return importlib.import_module("cupy").cuda.is_available()


HAS_GPU = _has_gpu()
if not HAS_GPU:
    # Before Numba loads. Bounds checks cover the CPU's code too, and the rest shortens compiling.
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_OPT="1", NUMBA_LOOP_VECTORIZE="0")
    importlib.import_module("tests.emulator").install()
gc.set_threshold(100_000, 20, 50)  # the compiler makes millions of objects

needs_emulator = pytest.mark.skipif(HAS_GPU, reason="set GPUTREE_EMULATE=1 to use the emulator")


def pytest_collection_modifyitems(items):
    """NVIDIA's compiler is started first and heard last, and works beside the other tests."""
    items.sort(
        key=lambda item: 2 * ("reports" in item.fixturenames) - ("compilers" in item.fixturenames)
    )


def pytest_report_header():
    return f"CUDA: {'a real GPU' if HAS_GPU else 'the emulator'}"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.param


@pytest.fixture(params=["cpu", "cuda"] if HAS_GPU else ["cpu"])
def real_device(request):
    """For tables too large to emulate."""
    return request.param


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


@pytest.fixture
def tune(monkeypatch):
    """`tune("grow.grower", EXACT_NODE_ROWS=8)` sets a module's thresholds for one test."""

    def set_thresholds(module, **thresholds):
        for name, value in thresholds.items():
            monkeypatch.setattr(f"gputree.{module}.{name}", value)

    return set_thresholds


@pytest.fixture(autouse=True)
def _small_blocks(tune):
    if not HAS_GPU:  # two warps show what eight would, in a quarter of the time
        tune("kernels.launch", BLOCK_THREADS=64)
        tune("kernels.histogram", COUNT_THREADS=64)
        tune("kernels.staged", THREADS=64)


@pytest.fixture
def histograms_early(tune):
    """Makes small tables take the path of large ones."""
    tune("grow.grower", EXACT_TABLE_ROWS=40, EXACT_NODE_ROWS=40, ZOOM_RATIO=4)
    tune("cpu.solo", QUICK_STEPS=0, FIRST_ROOM=2)  # several threads share the top, and no more


@pytest.fixture
def teams(tune):
    """Makes threads share the trees of even a small boosted fit."""
    tune("cpu.boost.backend", MEMBER_CELLS=1, ALONE_CELLS=0, TASK_ROWS=50, usable_cores=lambda: 8)


@pytest.fixture(params=["exact", "histograms"])
def either_search(request):
    if request.param == "histograms":
        request.getfixturevalue("histograms_early")


@pytest.fixture
def hears_interrupts():
    """A process that a shell starts in the background ignores them."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
