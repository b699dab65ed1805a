"""The costs at the two ends: tiny calls and starting up, and ten times the rows."""

import math
import os
import subprocess
import sys
import tempfile

from sklearn.datasets import load_iris

from bench import peers
from bench.measure import median_seconds, with_peak_memory
from gputree.generated import generated_table

_FIT_LARGE = """
import gputree
from gputree.generated import generated_table
X, y = generated_table(100_000)
{1}
gputree.{0}.fit(X, y)
"""
_WITH_TEXT = """import pandas
X = pandas.DataFrame(X).add_prefix("x").assign(kind=(X[:, 0] * 99).round().astype(str))"""
_FIT_IRIS = """
from sklearn.datasets import load_iris
import {0}
{0}.{1}.fit(*load_iris(return_X_y=True))
"""
_STARTED = {  # and where scikit-learn has it
    "DecisionTreeClassifier()": "sklearn.tree",
    "RandomForestClassifier(2)": "sklearn.ensemble",
    "ExtraTreesClassifier(2)": "sklearn.ensemble",
    "HistGradientBoostingClassifier(max_iter=2)": "sklearn.ensemble",
    "C50Classifier()": None,
}


def _process_seconds(code, repeats, **environment):
    command, environment = [sys.executable, "-c", code], {**os.environ, **environment}
    return median_seconds(lambda: subprocess.run(command, env=environment, check=True), repeats, 60)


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


def _first_seconds(code):
    with tempfile.TemporaryDirectory() as empty:
        return _process_seconds(code, 1, NUMBA_CACHE_DIR=empty)


def _starting():
    print("a process that fits: the first ever on 100,000 rows, and a later one on iris")
    for model, peer in _STARTED.items():
        first = _first_seconds(_FIT_LARGE.format(model, ""))
        later = _process_seconds(_FIT_IRIS.format("gputree", model), 5)
        theirs = _process_seconds(_FIT_IRIS.format(peer, model), 5) if peer else math.nan
        print(f"  {model:44}{first:5.1f} s, then {later:.2f} s; scikit-learn {theirs:.2f} s")
    tree = next(iter(_STARTED))
    for table, code in (
        ("iris", _FIT_IRIS.format("gputree", tree)),
        ("100,000 rows with a text column", _FIT_LARGE.format(tree, _WITH_TEXT)),
    ):
        print(f"the first tree ever, on {table}: {_first_seconds(code):.1f} s")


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
