"""A large table, on the GPU if there is one, beside scikit-learn.

`python examples/large_table.py 200000` sets the rows. At the default, scikit-learn takes minutes.
"auto" keeps small tables on the CPU: `gputree doctor` says from what size it takes the GPU.
"""

import sys
import time

import numpy as np
import sklearn.tree

import gputree

N_FEATURES, DEPTH = 28, 8


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, N_FEATURES), np.float32)
    return X, X[:, 0] + X[:, 1] * X[:, 2] + random.normal(0, 0.5, n_rows) > 0


def main(n_rows=4_000_000):
    (X, y), held_out = table(n_rows, 0), table(n_rows // 4, 1)
    ours = gputree.DecisionTreeClassifier(max_depth=DEPTH, device="auto")
    ours.fit(X, y)  # compiles for the device that "auto" picks, so that the next fit does not
    print(f"{n_rows:,} rows of {N_FEATURES} features; gputree runs on {ours.device_}")

    theirs = sklearn.tree.DecisionTreeClassifier(max_depth=DEPTH, random_state=0)
    for name, model in {"gputree": ours, "scikit-learn": theirs}.items():
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        print(f"{name:12} {seconds:7.2f} s, accuracy {model.score(*held_out):.3f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
