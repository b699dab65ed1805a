"""Whole `fit` and `predict` calls beside the peers, each library in a fresh process."""

import pickle

from sklearn.metrics import accuracy_score, r2_score

from bench import data, peers
from bench.measure import in_new_process, median_seconds, with_peak_memory
from gputree.devices import cuda_runtime, to_host

_WARM_UP_ROWS = 20_000


def _time_library(name, train, test, depth, device, kind):
    n_classes = int(train.y.max()) + 1 if train.is_classification else 0
    model = peers.make_model(name, n_classes, depth, device, kind)
    X, y, X_test = train.X, train.y, test.X
    if device == "cuda":
        X, y, X_test = map(cuda_runtime().cupy.asarray, (X, y, X_test))

    def predict():
        predictions = model.predict(X_test)
        if device == "cuda":
            cuda_runtime().cupy.cuda.get_current_stream().synchronize()
        return predictions

    model.fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])
    first, memory = with_peak_memory(lambda: median_seconds(lambda: model.fit(X, y), repeats=1))
    fit = first if first > 10 else median_seconds(lambda: model.fit(X, y))
    score = (accuracy_score if n_classes else r2_score)(test.y, to_host(predict()))
    times = (
        fit,
        median_seconds(predict, 11, 5),
        median_seconds(lambda: model.predict(X_test[:1]), 301, 1),
    )
    return *times, len(pickle.dumps(model)), score, memory, peers.node_count(model)


def run(options):
    for table in options.data:
        train, test = data.train_and_test(table, options)
        measure = "accuracy" if train.is_classification else "R²"
        for depth in options.depth:
            rows, features = train.X.shape
            print(
                f"\n{table}: {rows:,} × {features}, depth {depth}; predicting {len(test.X):,} rows"
            )
            print(
                f"{'':20}{'fit, s':>9}{'ratio':>8}"
                f"{'predict, s':>12}{'ratio':>8}{'a row, µs':>11}{'pickle MB':>11}"
                f"{measure:>10}{'peak MB':>9}{'nodes':>11}"
            )
            _compare(train, test, depth, options)


def _compare(train, test, depth, options):
    ours = None
    for name in dict.fromkeys(["gputree", *(options.peers or peers.installed(options.model))]):
        device = options.device if name in peers.ON_GPU else "cpu"
        label = f"{name} ({device})"
        result = in_new_process(
            _time_library, name, train, test, depth, device, options.model, timeout=options.timeout
        )
        if result is None:
            print(f"{label:20}failed, or took over {options.timeout} s")
            if ours is None:
                raise SystemExit(1)
            continue
        ours = ours or result
        fit, predict, one_row, pickled, score, memory, nodes = result
        print(
            f"{label:20}{fit:9.3f}{fit / ours[0]:8.1f}{predict:12.4f}{predict / ours[1]:8.1f}"
            f"{one_row * 1e6:11.0f}{pickled / 1e6:11.2f}"
            f"{score:10.4f}{memory / 1e6:9.0f}{nodes:11,}",
            flush=True,
        )
