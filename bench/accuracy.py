"""Held-out error beside scikit-learn's, over the same random splits."""

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import log_loss

from bench import data, peers

SETTINGS = {"depth 8": {"max_depth": 8}, "leaf 20": {"min_samples_leaf": 20}, "unlimited": {}}
_N_SEEDS = 3


def _error(model, test, kind):
    if test.is_classification and kind == "boosting":
        return log_loss(test.y, model.predict_proba(test.X), labels=model.classes_)
    predicted = model.predict(test.X)
    return np.mean(predicted != test.y if test.is_classification else (predicted - test.y) ** 2)


def _mean_error(table, options, library, settings):
    errors = []
    for seed in range(options.splits):
        train, test = data.split(table, seed)
        model = peers.make_model(
            library, table.is_classification, None, options.device, options.model
        )
        errors.append(
            _error(model.set_params(**settings).fit(train.X, train.y), test, options.model)
        )
    return np.mean(errors)


def run(options):
    print(
        "Error rate, squared error, or a boosted classifier's log loss: the mean of three seeds, "
        "then their range."
    )
    is_tree = options.model == "tree"
    for name in options.data:
        table = data.REAL[name]()
        for label in options.settings or (SETTINGS if is_tree else ["unlimited"]):
            # With its early stopping, which is the default, a boosted model depends on its seed.
            usual = {"early_stopping": "auto"} if options.model == "boosting" else {}
            ours, theirs = (
                Parallel(n_jobs=-1 if is_tree else 1, prefer="threads")(
                    delayed(_mean_error)(
                        table, options, library, {**usual, **SETTINGS[label], "random_state": seed}
                    )
                    for seed in range(_N_SEEDS)
                )
                for library in ("gputree", "scikit-learn")
            )
            print(
                f"{name:11}{label:10} gputree {_summary(ours):36}"
                f" scikit-learn {_summary(theirs):36} ratio {np.mean(ours) / np.mean(theirs):.4f}",
                flush=True,
            )


def _summary(errors):
    return f"{np.mean(errors):.5g} ({min(errors):.5g} to {max(errors):.5g})"
