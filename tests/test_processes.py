"""Forks, threads, interrupts, and what a new process needs."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed

import gputree
from bench.cases import make_case
from bench.lockstep import assert_same_tree
from gputree import DecisionTreeRegressor
from gputree.cpu import subtree
from gputree.cpu.presorted import steps
from gputree.workers import Workers, spans_of, thread_count, usable_cores

FIT = (
    "import gputree; print(gputree.DecisionTreeRegressor().fit([[0], [1]], [3, 4]).predict([[1]]))"
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and terminals")


def run_python(code, **options):
    options = {"stderr": subprocess.PIPE, "cwd": Path(gputree.__file__).parents[1], **options}
    done = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr
    return done


def test_without_cuda_packages_the_cpu_works_and_cuda_names_the_extra():
    code = """
import sys
import gputree.training
[getattr(gputree, name) for name in gputree.__all__]
assert not {"cupy", "numba.cuda", "gputree.kernels"} & set(sys.modules)
sys.modules["cupy"] = None
gputree.training.AUTO_CELLS_PER_THREAD = 0
print(gputree.DecisionTreeRegressor().fit([[0], [1]], [0, 1]).device_)
try:
    gputree.DecisionTreeRegressor(device="cuda").fit([[0], [1]], [0, 1])
except gputree.CudaUnavailableError as error:
    print(error)
"""
    device, message = run_python(code).stdout.splitlines()
    assert device == "cpu"
    assert 'pip install ".[cuda13]"' in message


@posix_only
def test_a_forked_child_can_fit():
    code = """
import os, sys
from bench.cases import make_case
model, data = make_case("two classes", 60_000, n_jobs=2, device="cpu")
leaves = model.fit(*data).get_n_leaves()
if os.fork() == 0:
    os._exit(model.fit(*data).get_n_leaves() != leaves)
print(os.wait()[1])
"""
    assert run_python(code).stdout == "0\n"


@posix_only
def test_with_no_writable_folder_it_compiles_afresh_and_says_so_on_a_terminal(tmp_path):
    package = Path(gputree.__file__).parent
    copy = shutil.copytree(
        package, tmp_path / "gputree", ignore=shutil.ignore_patterns("__pycache__")
    )
    for source in list(copy.rglob("__init__.py")):  # permissions would not stop root
        source.with_name("__pycache__").touch()
    environment = {
        **os.environ,
        "HOME": os.devnull,
        "XDG_CACHE_HOME": os.devnull,
        "NUMBA_CACHE_DIR": "",
    }
    terminal, its_end = os.openpty()
    (tmp_path / "model").write_bytes(pickle.dumps(DecisionTreeRegressor().fit([[0], [1]], [3, 4])))
    script = "import pickle; print(pickle.load(open('model', 'rb')).predict([[1]]))"
    done = run_python(script, cwd=tmp_path, env=environment, stderr=its_end)
    os.write(its_end, b".")
    assert done.stdout == "[4.]\n"
    assert os.read(terminal, 1000).count(b"gputree: compiling") == 1


def test_a_second_process_compiles_nothing():
    run_python(FIT)
    report = "; print(len(gputree.cpu.subtree._grow.stats.cache_misses))"
    assert run_python(FIT + report).stdout == "[4.]\n0\n"


def test_fits_in_four_threads_match_fits_in_turn(real_device):
    def fit(seed):
        model, data = make_case("regression, weights", 40_000, seed, device=real_device)
        return model.fit(*data).tree_

    with ThreadPoolExecutor(4) as pool:
        for seed, tree in enumerate(list(pool.map(fit, range(4)))):
            assert_same_tree(fit(seed), tree)


def test_joblib_workers_share_the_cores():
    counts = Parallel(n_jobs=2)(delayed(thread_count)(None) for _ in range(2))
    assert counts == [max(1, usable_cores() // 2)] * 2


@pytest.mark.usefixtures("hears_interrupts")
@pytest.mark.parametrize(
    ("module", "name", "criterion"),
    [(subtree, "_grow", "squared_error"), (steps, "finish", "absolute_error")],
)
def test_an_interrupt_ends_the_running_work_and_the_threads(monkeypatch, module, name, criterion):
    X, y = np.arange(5000.0)[:, None], np.arange(5000) % 2
    model = DecisionTreeRegressor(criterion=criterion, device="cpu", n_jobs=2)
    model.fit(X[:99], y[:99])  # an interrupt does not wait for a thread that is compiling
    run, splits_made = getattr(module, name), []

    def interrupt(*arguments):
        time.sleep(0.2)  # until the calling thread has finished starting this one
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        room = arguments[6] if name == "_grow" else arguments[2].scratch
        deadline = time.monotonic() + 30
        while not room.stop[0][0] and time.monotonic() < deadline:
            time.sleep(0.01)
        result = run(*arguments)
        splits_made.append(result if name == "_grow" else arguments[2].depths.sum())
        return result

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, name, interrupt)
        model.fit(X, y)
    assert splits_made == [0]
    assert not any(thread.name.startswith("gputree") for thread in threading.enumerate())
    assert model.fit(X[:99], y[:99]).score(X[:99], y[:99]) == 1


def test_an_interrupt_drops_the_waiting_tasks():
    done = []

    def interrupt(span):
        done.append(span)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Workers(2) as workers:
        workers.run(interrupt, spans_of(100, 1))
    assert len(done) <= 2
