"""gputree on a GPU beside its peers and its own CPU path: `python -m bench.gpu`.

Like the GPU check, it runs from a checkout with no installation. Missing peers are left out.
"""

import argparse
import importlib.util
import sys
from functools import cache, partial
from typing import NamedTuple

import gputree
from bench.measure import median_seconds
from gputree.devices import cuda_runtime, to_host
from gputree.generated import generated_table
from gputree.workers import usable_cores

HELD_OUT = 100_000


class Job(NamedTuple):
    model: str
    depth: int | None
    shape: tuple[int, int, int]  # rows, features, classes
    n_trees: int = 1
    is_on_host: bool = False


_TALL = 10_000_000, 28, 2
JOBS = {
    "depth-8": Job("tree", 8, _TALL),
    "depth-8-numpy": Job("tree", 8, _TALL, is_on_host=True),
    "unlimited": Job("tree", None, _TALL),
    "boosting": Job("boosting", 8, _TALL, 500),
    "predict": Job("boosting", 8, _TALL, 100),
    "forest": Job("forest", 30, (465_000, 54, 7), 100),
    "small": Job("tree", None, (100_000, 28, 2)),
    "small-boosting": Job("boosting", 8, (100_000, 28, 2), 100),
    "wide": Job("tree", None, (200_000, 1000, 2)),
    "classes": Job("tree", None, (1_000_000, 28, 100)),
    "regression-depth-8": Job("tree", 8, (10_000_000, 28, 0)),
    "regression": Job("tree", None, (1_000_000, 28, 0)),
}


def _kind(module, family, job):
    return getattr(module, family + ("Classifier" if job.shape[2] else "Regressor"))


def _ours(job, device):
    settings = {"max_depth": job.depth, "device": device, "random_state": 0}
    if job.model == "tree":
        return _kind(gputree, "DecisionTree", job)(**settings)
    if job.model == "forest":
        return _kind(gputree, "RandomForest", job)(job.n_trees, verbose=-1, **settings)
    return _kind(gputree, "HistGradientBoosting", job)(
        max_iter=job.n_trees, max_leaf_nodes=None, early_stopping=False, verbose=-1, **settings
    )


def _xgboost(job):
    import xgboost

    single = {"learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}
    own = single if job.model == "tree" else {"learning_rate": 0.1}
    return _kind(xgboost, "XGB", job)(
        n_estimators=job.n_trees, max_depth=job.depth, device="cuda", **own
    )


class _Falcata:
    """Its scikit-learn classes take no GPU arrays."""

    def __init__(self, job, mode):
        self._rounds, loss = job.n_trees, "binary" if job.shape[2] else "regression"
        self._settings = {"objective": loss, "max_depth": job.depth, "num_leaves": 2**job.depth}
        self._settings["quant_mode"] = mode

    def fit(self, X, y):
        import falcata

        settings = {**self._settings, "device_type": "cuda", "verbose": -1}
        data = falcata.Dataset(X, to_host(y), params=settings)
        self._booster = falcata.train(settings, data, self._rounds)

    def score(self, X, y):
        return ((self._booster.predict(to_host(X)) > 0.5) == y).mean()


def _contestants(job, wanted):
    makers = {"gputree": partial(_ours, device="cuda"), "cpu": partial(_ours, device="cpu")}
    if job.depth == 8 and importlib.util.find_spec("xgboost"):
        makers["xgboost"] = _xgboost
    if job.model == "boosting" and importlib.util.find_spec("falcata"):
        makers["falcata"] = partial(_Falcata, mode="fixedpoint")
        makers["falcata-4"] = partial(_Falcata, mode="stochastic")  # gradients of four values
    return {name: make for name, make in makers.items() if name in wanted}


@cache
def _table(n_rows, n_features, n_classes):
    return generated_table(n_rows + HELD_OUT, n_features, n_classes)


def _time(job, make, is_on_host, options):
    """Milliseconds to fit and to predict the training rows, and the held-out score."""
    cupy, n_rows = cuda_runtime().cupy, max(100, int(job.shape[0] * options.scale))
    X, y = _table(n_rows, *job.shape[1:])
    place = (lambda array: array) if is_on_host else cupy.asarray
    rows, targets = place(X[:n_rows]), place(y[:n_rows])

    def timed(call):
        wait = cuda_runtime().wait
        if (first := median_seconds(lambda: (call(), wait()), 1)) > options.budget:
            return 1e3 * first
        return 1e3 * median_seconds(lambda: (call(), wait()), 7, options.budget)

    warm = make(job._replace(n_trees=min(job.n_trees, 4)))
    warm.fit(rows[:HELD_OUT], targets[:HELD_OUT])
    model = make(job)
    fit = timed(lambda: model.fit(rows, targets))
    predict = timed(lambda: model.predict(rows)) if hasattr(model, "predict") else float("nan")
    return fit, predict, model.score(X[n_rows:], y[n_rows:])


def _copy_milliseconds(job, scale):
    cupy = cuda_runtime().cupy
    X = _table(max(100, int(job.shape[0] * scale)), *job.shape[1:])[0][:-HELD_OUT]
    target = cupy.empty(X.shape, X.dtype)
    return 1e3 * median_seconds(lambda: target.set(X))


def main(arguments):
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=JOBS, metavar="JOB", help=", ".join(JOBS))
    everyone = ["gputree", "cpu", "xgboost", "falcata", "falcata-4"]
    parser.add_argument("--only", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the rows")
    parser.add_argument("--budget", type=float, default=2.0, help="seconds for a call's repeats")
    options = parser.parse_args(arguments)
    print(f"cpu: gputree on {usable_cores()} threads")
    print(f"{'job':20}{'library':10}{'fit, ms':>10}{'predict, ms':>13}{'score':>8}")
    for name in options.jobs or JOBS:
        job = JOBS[name]
        for library, make in _contestants(job, options.only).items():
            fit, predict, score = _time(job, make, job.is_on_host or library == "cpu", options)
            print(f"{name:20}{library:10}{fit:10.1f}{predict:13.1f}{score:8.4f}", flush=True)
        if job.is_on_host:
            print(f"{name:20}{'the copy':10}{_copy_milliseconds(job, options.scale):10.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
