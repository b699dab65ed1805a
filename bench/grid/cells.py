"""One library's times for one model, shape and input. Each generator yields them as they come."""

import functools
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
from sklearn import tree as sklearn_tree

import gputree
from bench import peers
from bench.grid.shapes import FORMS, SHAPES, as_pandas
from bench.measure import median_seconds, with_peak_memory

KEPT_ROWS = 200_000  # the model that predicts, prunes and is saved has seen no more than these


class Model(NamedTuple):
    family: str  # in `peers.MODELS`
    flags: str  # for `gputree fit`; empty if that has no such model
    depth: int | None = None


MODELS = {
    "depth-8": Model("tree", "--max-depth 8", 8),
    "tree": Model("tree", "--ccp-alpha 0"),
    "extra-tree": Model("extra-tree", ""),
    "forest": Model("forest", f"--algorithm forest --n-estimators {peers.FOREST_TREES}"),
    "extra-trees": Model(
        "extra-trees", f"--algorithm extra-trees --n-estimators {peers.FOREST_TREES}"
    ),
    "boosting": Model("boosting", "--algorithm boosting --early-stopping False"),
    "id3": Model("id3", "--algorithm id3"),
    "c4.5": Model("c4.5", "--algorithm c4.5"),
    "c5.0": Model("c5.0", "--algorithm c5.0"),
}
INPUTS = [*FORMS, "command"]


class Cell(NamedTuple):
    shape: str
    model: str
    input: str


class Timing(NamedTuple):
    job: str
    seconds: float
    score: float | None = None


READY = Timing("ready", 0.0)  # so that making the table counts against no job's time limit

_FIT_SCRIPT = """
import sys, joblib, pandas
from sklearn.model_selection import train_test_split
model, X = joblib.load(sys.argv[1]), pandas.read_csv(sys.argv[2])
y = X.pop("y")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2)
print(model.fit(X_train, y_train).score(X_test, y_test))
joblib.dump(model.fit(X, y), sys.argv[3])
"""
_PREDICT_SCRIPT = """
import sys, joblib, pandas
model, X = joblib.load(sys.argv[1]), pandas.read_csv(sys.argv[2]).drop(columns="y")
pandas.Series(model.predict(X)).to_csv(sys.argv[3], index=False)
"""


@functools.lru_cache(2)
def _table(shape, seed, n_rows=None):
    return SHAPES[shape].make(n_rows or SHAPES[shape].n_rows, seed)


def libraries(cell):
    """Those that can do the job, gputree first. Empty if gputree cannot."""
    family, flags, depth = MODELS[cell.model]
    is_regression = not SHAPES[cell.shape].make(100, 0).is_classification
    if family in peers.CLASSIC and (is_regression or cell.input == "sparse"):
        return []
    if family == "id3" and cell.shape not in ("categorical", "one-hot"):
        return []
    if cell.input == "command":
        return ["gputree", "scikit-learn"] if flags else []
    left_out = set()
    if family == "tree" and not depth:
        left_out |= {"XGBoost", "LightGBM"}  # far slower than oneDAL
    if cell.shape == "missing" or cell.input == "sparse":
        left_out.add("oneDAL")  # it hands these to scikit-learn
    if family == "boosting" and cell.input == "sparse":
        left_out.add("scikit-learn")
    return [name for name in peers.installed(family) if name not in left_out]


def _make_model(library, cell, table):
    family, _, depth = MODELS[cell.model]
    n_classes = int(table.y.max()) + 1 if table.is_classification else 0
    model = peers.make_model(library, n_classes, depth, "cpu", family)
    if family in ("forest", "extra-trees", "boosting"):
        size = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
        usual = 100 if family == "boosting" else peers.FOREST_TREES
        model.set_params(**{size: round(usual * SHAPES[cell.shape].effort)})
    return model


def _in_form(library, cell, X):
    """A library that cannot take the categories gets their numbers."""
    takes_categories = library == "gputree" or (cell.model, cell.input) == ("boosting", "pandas")
    return FORMS[cell.input](X, cell.shape == "categorical" and takes_categories)


def _seconds(call, *arguments):
    """A first call is the warm-up, unless it takes long."""
    call = partial(call, *arguments)
    first = median_seconds(call, 1)
    return first if first > 1 else median_seconds(call, 101, 0.2)


def _library_times(library, cell, folder):
    train, test = _table(cell.shape, 0), _table(cell.shape, 1)
    X, X_test = (_in_form(library, cell, table.X) for table in (train, test))
    model, is_ours = _make_model(library, cell, train), library == "gputree"
    is_cut, path = len(train.y) > KEPT_ROWS, folder / "model"
    kept = (X[:KEPT_ROWS], train.y[:KEPT_ROWS]) if is_cut else (X, train.y)
    if is_ours or is_cut:
        model.fit(*kept).predict(X_test[:KEPT_ROWS])
    yield READY
    if not is_cut:
        yield Timing("fit", _seconds(model.fit, *kept), model.score(X_test, test.y))
    yield Timing("predict", _seconds(model.predict, X_test))
    if cell.input == "numpy":
        save, load = (gputree.save, gputree.load) if is_ours else (joblib.dump, joblib.load)
        yield Timing("save", _seconds(save, model, path))
        yield Timing("load", _seconds(load, path))
        if hasattr(model, "tree_"):
            exports = gputree if is_ours else sklearn_tree
            yield Timing("export", _seconds(partial(exports.export_text, max_depth=99), model))
        if hasattr(model, "tree_") and cell.model == "tree":
            if is_ours:
                model.cost_complexity_pruning_path(*kept)
            yield Timing("prune", _seconds(model.cost_complexity_pruning_path, *kept))
    if is_cut:
        yield Timing("fit", _seconds(model.fit, X, train.y))


def _run_python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def _command_times(library, cell, folder):
    """The script does what the command does: it scores held-out rows, fits again and saves."""
    table = _table(cell.shape, 0)
    csv, blank, model, out = (folder / name for name in ("in.csv", "blank", "model", "out.csv"))
    as_pandas(table.X).assign(y=table.y).to_csv(csv, index=False)
    if library == "gputree":
        flags = MODELS[cell.model].flags.split()
        flags += ["--task", "classification" if table.is_classification else "regression"]
        fit = "-m", "gputree", "fit", csv, "--target", "y", "--out", model, *flags
        predict = "-m", "gputree", "predict", model, csv, "--out", out
        _run_python(*fit), _run_python(*predict)
    else:
        joblib.dump(_make_model(library, cell, table), blank)
        fit, predict = (
            ("-c", _FIT_SCRIPT, blank, csv, model),
            ("-c", _PREDICT_SCRIPT, model, csv, out),
        )
    yield READY
    for job, arguments in ("fit", fit), ("predict", predict):
        yield Timing(job, median_seconds(partial(_run_python, *arguments), 3, 3))


def times(library, cell):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        timer = _command_times if cell.input == "command" else _library_times
        yield from timer(library, cell, Path(folder))


def costs(cell, n_rows):
    """gputree's seconds and extra bytes for a fit, and the nodes that it makes."""
    table = _table(cell.shape, 0, n_rows)
    model, X = _make_model("gputree", cell, table), _in_form("gputree", cell, table.X)
    model.fit(X, table.y)
    model, started = _make_model("gputree", cell, table), time.perf_counter()
    memory = with_peak_memory(partial(model.fit, X, table.y))[1]
    first = time.perf_counter() - started
    yield min(first, _seconds(model.fit, X, table.y)), memory, peers.node_count(model)
