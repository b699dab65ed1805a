"""The costs at the two ends: tiny calls and starting up, and ten times the rows."""

import os
import subprocess
import sys
import tempfile

from sklearn.datasets import load_iris

from bench import peers
from bench.measure import median_seconds, with_peak_memory
from gputree.generated import generated_table

_FIT_IRIS = """
from sklearn.datasets import load_iris
from {} import DecisionTreeClassifier
DecisionTreeClassifier().fit(*load_iris(return_X_y=True))
"""
_FIT_LARGE = """
from gputree import DecisionTreeClassifier
from gputree.generated import generated_table
DecisionTreeClassifier(device="cpu").fit(*generated_table(100_000))
"""
_FIT_FRAME = """
import pandas
from gputree import DecisionTreeClassifier
from gputree.generated import generated_table
X, y = generated_table(100_000)
frame = pandas.DataFrame(X).add_prefix("x").assign(kind=(X[:, 0] * 99).round().astype(str))
DecisionTreeClassifier(device="cpu").fit(frame, y)
"""


def _process_seconds(code, repeats, **environment):
    command, environment = [sys.executable, "-c", code], {**os.environ, **environment}
    return median_seconds(lambda: subprocess.run(command, env=environment, check=True), repeats)


def _show(job, ours, theirs):
    print(
        f"{job:28} gputree {ours * 1e3:9.3f} ms"
        f"  scikit-learn {theirs * 1e3:9.3f} ms  ratio {theirs / ours:.2f}"
    )


def _small_calls():
    iris, (X, y) = load_iris(return_X_y=True), generated_table(100_000)
    models = [peers.make_model(name, 2, None, "auto") for name in ("gputree", "scikit-learn")]
    _show("fit iris", *(median_seconds(lambda m=m: m.fit(*iris), 1001) for m in models))
    for model in models:
        model.fit(X, y)
    _show("predict one row", *(median_seconds(lambda m=m: m.predict(X[:1]), 5001) for m in models))


def _starting():
    ours, theirs = _FIT_IRIS.format("gputree"), _FIT_IRIS.format("sklearn.tree")
    _show("new process, fit iris", _process_seconds(ours, 5), _process_seconds(theirs, 5))
    for job, code in (
        ("iris", ours),
        ("100k rows", _FIT_LARGE),
        ("100k rows with text", _FIT_FRAME),
    ):
        with tempfile.TemporaryDirectory() as empty:
            seconds = _process_seconds(code, 1, NUMBA_CACHE_DIR=empty)
        print(f"first process ever, {job}: {seconds:.1f} s")


def _scaling(device):
    model, seconds = peers.make_model("gputree", 2, 8, device), []
    for rows in (1_000_000, 10_000_000):
        X, y = generated_table(rows)
        _, memory = with_peak_memory(lambda X=X, y=y: model.fit(X, y))
        seconds.append(median_seconds(lambda X=X, y=y: model.fit(X, y), 9))
        print(
            f"depth 8, {rows:>10,} × 28: {seconds[-1]:.3f} s, "
            f"{memory / X.nbytes:.2f} of the input in extra memory"
        )
    print(f"ten times the rows take {seconds[1] / seconds[0]:.1f} times as long")


def run(options):
    _small_calls()
    _starting()
    _scaling(options.device)
