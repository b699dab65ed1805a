"""Checks the CUDA path against the CPU, then times its stages: `python -m bench.gpu_check`.

It needs a checkout with numba, numba-cuda, CuPy and scikit-learn, and no network or installation.
Each check has a process of its own, because one CUDA fault ruins every later call in a process.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gputree
from bench.cases import BOOSTING, CASES, CLASSIC, FORESTS, make_case
from bench.lockstep import (
    CATEGORY_STAGES,
    STAGES,
    assert_same_classic,
    assert_same_ensemble,
    assert_same_tree,
    check_stage,
)
from bench.measure import median_seconds
from gputree.devices import cuda_problem, cuda_runtime
from gputree.generated import generated_table
from gputree.workers import usable_cores

_ENSEMBLES = {"forests": FORESTS, "boosting": BOOSTING, "classic": CLASSIC}
CHECKS = (*STAGES, "predict", "trees", *_ENSEMBLES)
ALL_CASES = [*CASES, *FORESTS, *BOOSTING, *CLASSIC]
_CHECK_SECONDS, _TIMING_SECONDS = 300, 200
_TIMED_STAGES = [stage for stage in STAGES if stage not in CATEGORY_STAGES]


def _check_ensemble(case, options):
    model, data = make_case(case, options.ensemble_rows, max_bins=min(options.max_bins, 255))
    model.set_params(device="cpu").fit(*data)
    assert_same = assert_same_classic if case in CLASSIC else assert_same_ensemble
    assert_same(model, clone(model).set_params(device="cuda").fit(*data))
    rows = data[0][: options.ensemble_rows // 10]
    on_gpu = model.predict(cuda_runtime().cupy.asarray(rows)).get()
    assert_allclose(on_gpu, model.predict(rows), 1e-14)  # a link's last digit is the device's own
    return 1


def _check(name, options):
    calls = 0
    for case in [case for case in options.cases if case in _ENSEMBLES.get(name, CASES)]:
        print(f"case: {case}", file=sys.stderr)
        if name in _ENSEMBLES:
            calls += _check_ensemble(case, options)
            continue
        rows = options.rows if name == "trees" else options.stage_rows
        model, data = make_case(case, rows, max_depth=options.max_depth, max_bins=options.max_bins)
        if name in STAGES:
            calls += check_stage(name, model, *data)
            continue
        calls += 1
        model.set_params(device="cpu").fit(*data)
        if name == "trees":
            assert_same_tree(model.tree_, clone(model).set_params(device="cuda").fit(*data).tree_)
        else:
            on_gpu = model.apply(cuda_runtime().cupy.asarray(data[0]))
            assert_array_equal(on_gpu.get(), model.apply(data[0]))
    assert calls, "the stage never ran"
    print(f"{calls} calls")


def _time_stages(options):
    from gputree.kernels.backend import CudaBackend

    cupy = cuda_runtime().cupy
    wait = cuda_runtime().wait
    X, y = map(cupy.asarray, generated_table(options.timed_rows))

    def timed(stage, seconds, run):
        def call(*arguments):
            started = time.perf_counter()
            result = run(*arguments)
            wait()
            seconds[stage] += time.perf_counter() - started
            return result

        return mock.patch.object(CudaBackend, stage, call)

    columns = {}
    for depth in dict.fromkeys([min(8, options.max_depth or 8), options.max_depth]):
        model = gputree.DecisionTreeClassifier(
            max_depth=depth, max_bins=options.max_bins, device="cuda"
        )
        seconds = columns[f"depth {depth}"] = Counter()
        model.fit(X, y).apply(X)
        with ExitStack() as patches:
            for stage in _TIMED_STAGES:
                patches.enter_context(timed(stage, seconds, getattr(CudaBackend, stage)))
            whole = median_seconds(lambda model=model: model.fit(X, y), repeats=1)
        seconds["host"] = whole - seconds.total()
        seconds["fit, without waits"] = median_seconds(lambda model=model: model.fit(X, y), 3, 3)
        seconds["predict"] = median_seconds(lambda model=model: (model.predict(X), wait()), 3, 3)
    print(f"\n{f'ms, {len(X):,} × {X.shape[1]}':24}" + "".join(f"{title:>12}" for title in columns))
    for row in (*_TIMED_STAGES, "host", "fit, without waits", "predict"):
        print(f"{row:24}" + "".join(f"{column[row] * 1e3:12.2f}" for column in columns.values()))


def _run_alone(arguments, name, seconds):
    """Returns whether the check passed, and what it said."""
    command = [sys.executable, "-m", __spec__.name, *arguments, "--only", name]
    try:
        done = subprocess.run(
            command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {seconds} s"
    if done.returncode:
        lines = done.stderr.splitlines()
        case = [line for line in lines if line.startswith("case: ")][-1:]
        return False, "\n    ".join([f"exit {done.returncode}", *case, *lines[-12:]])
    return True, done.stdout.rstrip()


def _options(arguments):
    parser = argparse.ArgumentParser("python -m bench.gpu_check", description=__doc__)
    parser.add_argument("--only", choices=[*CHECKS, "times"], help="run one part, in this process")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS, metavar="CHECK")
    parser.add_argument("--cases", nargs="+", choices=ALL_CASES, default=ALL_CASES, metavar="CASE")
    parser.add_argument("--stage-rows", type=int, default=100_000)
    parser.add_argument("--rows", type=int, default=1_000_000, help="for whole trees")
    parser.add_argument("--ensemble-rows", type=int, default=300_000)
    parser.add_argument("--timed-rows", type=int, default=10_000_000)
    parser.add_argument("--max-depth", type=int)
    parser.add_argument("--max-bins", type=int, default=255)
    parser.add_argument(
        "--no-pool", action="store_true", help="show a sanitizer each array's bounds"
    )
    return parser.parse_args(arguments)


def main(arguments):
    options = _options(arguments)
    if problem := cuda_problem():
        sys.exit(problem)
    if options.no_pool:
        cuda_runtime().cupy.cuda.set_allocator(None)
    if options.only == "times":
        return _time_stages(options)
    if options.only:
        return _check(options.only, options)
    failures = 0
    with ThreadPoolExecutor(usable_cores()) as pool:
        results = pool.map(lambda name: _run_alone(arguments, name, _CHECK_SECONDS), options.checks)
        for name, (passed, message) in zip(options.checks, results, strict=True):
            print(f"{name:18}{'same' if passed else 'FAILED'}  {message}", flush=True)
            failures += not passed
    passed, table = _run_alone(arguments, "times", _TIMING_SECONDS)
    print(table)
    sys.exit(failures > 0 or not passed)


if __name__ == "__main__":
    main(sys.argv[1:])
