"""Held-out error beside scikit-learn's exact search, over the same random splits."""

import numpy as np
from joblib import Parallel, delayed

from bench import data, peers

SETTINGS = {"depth 8": {"max_depth": 8}, "leaf 20": {"min_samples_leaf": 20}, "unlimited": {}}
_N_SEEDS = 3


def _mean_error(table, n_splits, library, device, settings):
    errors = []
    for seed in range(n_splits):
        train, test = data.split(table, seed)
        model = peers.make_model(library, table.is_classification, None, device)
        predicted = model.set_params(**settings).fit(train.X, train.y).predict(test.X)
        errors.append(
            np.mean(predicted != test.y if table.is_classification else (predicted - test.y) ** 2)
        )
    return np.mean(errors)


def run(options):
    print(
        "Error rate or squared error. scikit-learn's is the mean of three seeds, then their range."
    )
    for name in options.data:
        table = data.REAL[name]()
        for label in options.settings:
            settings = SETTINGS[label]
            ours = _mean_error(table, options.splits, "gputree", options.device, settings)
            theirs = Parallel(n_jobs=-1, prefer="threads")(
                delayed(_mean_error)(
                    table, options.splits, "scikit-learn", "cpu", {**settings, "random_state": seed}
                )
                for seed in range(_N_SEEDS)
            )
            print(
                f"{name:11}{label:10} gputree {ours:<11.5g} scikit-learn {np.mean(theirs):<11.5g}"
                f" ratio {ours / np.mean(theirs):.4f}  ({min(theirs):.5g} to {max(theirs):.5g})",
                flush=True,
            )
