"""What each setting or kind of input costs, beside the plain fit and beside scikit-learn."""

from functools import partial

import numpy as np
from sklearn import tree as sklearn_tree

import gputree
from bench.measure import alternating_medians, median_seconds
from gputree.generated import generated_table

_PEER_ROWS = 100_000


def _beside_plain(options):
    (X, y), random = generated_table(options.rows), np.random.default_rng(0)
    variants = {
        "entropy": ({"criterion": "entropy"}, (X, y)),
        "weights": ({}, (X, y, random.random(len(X)))),
        "missing values": ({}, (np.where(random.random(X.shape) < 0.1, np.nan, X), y)),
        "10 classes": ({}, generated_table(options.rows, n_classes=10)),
        "float64": ({}, (X + random.random(X.shape) * 1e-9, y)),
        "Fortran order": ({}, (np.asfortranarray(X), y)),
    }
    print(f"{len(X):,} × {X.shape[1]}, time over the plain fit's, at depths {options.depth}")
    for name, (settings, given) in variants.items():
        ratios = []
        for depth in options.depth:
            make = partial(gputree.DecisionTreeClassifier, max_depth=depth, device=options.device)
            plain, own = alternating_medians(
                partial(make().fit, X, y), partial(make(**settings).fit, *given)
            )
            ratios.append(f"{own / plain:6.2f}")
        print(f"  {name:16}{''.join(ratios)}", flush=True)


def _beside_scikit_learn():
    X, y = generated_table(_PEER_ROWS, n_classes=0)
    outputs = y[:, None] + X[:, :3]
    jobs = {
        "poisson": ("DecisionTreeRegressor", {"criterion": "poisson"}, np.exp(y / 2)),
        "absolute error": ("DecisionTreeRegressor", {"criterion": "absolute_error"}, y),
        "monotonic": ("DecisionTreeRegressor", {"monotonic_cst": np.arange(28) // 4 == 1}, y),
        "three targets": ("DecisionTreeRegressor", {}, outputs),
        "three labels": ("DecisionTreeClassifier", {}, outputs > 0),
    }
    print(f"{len(X):,} × {X.shape[1]}, no depth limit, on the CPU")
    for name, (kind, settings, targets) in jobs.items():
        ours = getattr(gputree, kind)(device="cpu", **settings).fit(X, targets)
        own, theirs = (
            median_seconds(partial(model.fit, X, targets))
            for model in (ours, getattr(sklearn_tree, kind)(**settings))
        )
        print(
            f"  {name:17} gputree {own:.3f} s  scikit-learn {theirs:.2f} s  "
            f"ratio {theirs / own:.1f}",
            flush=True,
        )


def run(options):
    _beside_plain(options)
    _beside_scikit_learn()
