"""A small model of each kind, on a table whose names and values are hard to quote."""

import functools

import numpy as np
import pandas as pd

import gputree

AWKWARD = ["o'neil", 'say "hi", <b>', "$x^$ &amp; a\\b", "two\nlines", "</script>"]
FOREST = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
BOOSTING = {"max_iter": 3, "max_leaf_nodes": 6, "min_samples_leaf": 5}
KINDS = {
    "tree": (gputree.DecisionTreeClassifier, {"max_leaf_nodes": 25}, 3),
    "regression tree": (gputree.DecisionTreeRegressor, {"ccp_alpha": "cv", "ccp_cv": 3}, 0),
    "forest": (gputree.RandomForestClassifier, {**FOREST, "oob_score": False}, 3),
    "extra trees": (gputree.ExtraTreesRegressor, FOREST, 0),
    "boosting": (gputree.HistGradientBoostingClassifier, BOOSTING, 2),
    "boosting, three classes": (gputree.HistGradientBoostingClassifier, BOOSTING, 3),
    "boosting, gamma": (gputree.HistGradientBoostingRegressor, {**BOOSTING, "loss": "gamma"}, 0),
    "ID3": (gputree.ID3Classifier, {"max_depth": 2}, 2),
    "C4.5": (gputree.C45Classifier, {}, 3),
    "C4.5 rules": (gputree.C45Classifier, {"rules": True}, 3),
    "C5.0": (gputree.C50Classifier, {"costs": [[0, 1], [3, 0]]}, 2),
    "C5.0 rules": (gputree.C50Classifier, {"rules": True}, 3),
    "C5.0 boosted": (gputree.C50Classifier, {"trials": 2}, 2),
}
CLASSIC = [kind for kind in KINDS if kind[0] in "IC"]
BINARY = [kind for kind in KINDS if kind not in CLASSIC]


def table(kind, seed=0, n_rows=400, is_numeric=False):
    random = np.random.default_rng(seed)
    size, count = random.normal(size=n_rows).round(1), random.integers(6, size=n_rows)
    kinds, flag = random.integers(len(AWKWARD), size=n_rows), random.random(n_rows) < 0.5
    y = size + count / 3 + kinds % 3 + flag + random.normal(size=n_rows) / 2
    size[(random.random(n_rows) < 0.2) & (y < 3)] = np.nan
    names = np.where(random.random(n_rows) < 0.1, None, np.array(AWKWARD, object)[kinds])
    X = pd.DataFrame(dict(zip(AWKWARD, [size, count, names, flag], strict=False)))
    X = X.drop(columns=AWKWARD[:1] * (kind == "ID3") + AWKWARD[2:3] * is_numeric)
    n_classes = KINDS[kind][2]
    bands = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    return X, np.array(AWKWARD, object)[bands] if n_classes else np.exp(y / 3)


def new_rows(kind, is_numeric=False):
    """With a new category, infinities, and values on and beside the thresholds."""
    X = table(kind, 1, 600, is_numeric)[0]
    if not is_numeric:
        X.iloc[:10, -2] = "new"
    if kind != "ID3":
        tenths = np.arange(-20, 20) / 10
        middles = tenths / 2 + np.roll(tenths, -1) / 2
        X.iloc[20:102, 0] = np.concatenate([middles, np.nextafter(middles, 9), [np.inf, -np.inf]])
    return X


@functools.cache
def fitted(kind, is_numeric=False):
    estimator, settings, _ = KINDS[kind]
    return estimator(**settings).fit(*table(kind, is_numeric=is_numeric))
