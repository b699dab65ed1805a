"""Tables as users have them: flights with its text columns, and a wide sparse matrix."""

from functools import partial

import numpy as np
from sklearn import tree as sklearn_tree

import gputree
from bench import data
from bench.measure import alternating_medians, in_new_process, median_seconds, with_peak_memory


def _flights(options):
    import polars
    import pyarrow

    frame = data.raw_flights()
    y, texts = frame.pop("arr_delay").to_numpy(), frame.select_dtypes(exclude="number")
    frame = frame.astype(dict.fromkeys(texts, "str"))
    encoded = np.ascontiguousarray(data.flights().X, np.float32)
    forms = {
        "pandas": frame,
        "pandas, objects": frame.astype(dict.fromkeys(texts, object)),
        "Polars": polars.from_pandas(frame),
        "Arrow": pyarrow.Table.from_pandas(frame, preserve_index=False),
    }
    ours = gputree.DecisionTreeRegressor(min_samples_leaf=20, device=options.device)
    theirs = sklearn_tree.DecisionTreeRegressor(min_samples_leaf=20, random_state=0)
    fits = [partial(theirs.fit, encoded, y), *(partial(ours.fit, X, y) for X in forms.values())]
    fits[1]()
    print(f"flights, {len(frame):,} × {frame.shape[1]}, min_samples_leaf=20")
    seconds = alternating_medians(*fits, rounds=9)
    for name, own in zip(["scikit-learn, encoded", *forms], seconds, strict=True):
        print(f"  {name:22} fit {own:.3f} s  ratio {seconds[0] / own:.1f}")
    errors = []
    for seed in range(options.splits):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 3 // 4])
        errors.append(
            [
                np.mean((model.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)
                for model, X in ((ours, frame.iloc), (theirs, encoded))
            ]
        )
    print(
        "  held-out squared error: gputree {:.1f}, scikit-learn {:.1f}".format(*np.mean(errors, 0))
    )


def _time_documents(library):
    (X, y, _), n_train = data.documents(25_000), 20_000
    train, test = (X[:n_train], y[:n_train]), X[n_train:]
    model = {"gputree": gputree, "scikit-learn": sklearn_tree}[library].DecisionTreeClassifier()
    model.fit(X[:500], y[:500])
    fit, memory = with_peak_memory(lambda: median_seconds(lambda: model.fit(*train), 3))
    return (
        fit,
        memory,
        median_seconds(lambda: model.predict(test), 11),
        model.score(test, y[n_train:]),
    )


def run(options):
    _flights(options)
    print("generated text, 20,000 × 50,000, sparse; predicting 5,000 rows")
    for library in ("gputree", "scikit-learn"):
        fit, memory, predict, score = in_new_process(_time_documents, library)
        print(
            f"  {library:13} fit {fit:.2f} s  peak {memory / 1e6:.0f} MB  "
            f"predict {predict * 1e3:.1f} ms  accuracy {score:.4f}"
        )
