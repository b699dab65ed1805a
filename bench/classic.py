"""C4.5 beside Weka's J48, and C5.0 beside R's C50. `references` says how to install them."""

from functools import partial

import numpy as np
from sklearn.base import clone

from bench import data, references
from bench.measure import alternating_medians
from bench.references import WEKA_TABLES, Result, weka_table
from gputree import C45Classifier, C50Classifier
from gputree.generated import generated_table
from gputree.rules.masks import ABOVE, AMONG, AT_MOST, conditions_of

MODES = {"tree": {}, "rules": {"rules": True}, "boosted": {"trials": 10}}
_SIGNS = {AT_MOST: "<=", ABOVE: ">", AMONG: "="}
_REPEATS = 3


def ten_folds(y, seed):
    """Each row's fold, dealt out class by class."""
    order, folds = np.random.default_rng(seed).permutation(len(y)), np.empty(len(y), int)
    folds[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % 10
    return folds


def _quarter(n_rows):
    return np.where(np.random.default_rng(0).permutation(n_rows) < n_rows // 4, 0, -1)


def _size(model):
    if model.rules:
        return len(model.rules_)
    return np.mean([tree.n_leaves for tree in getattr(model, "trees_", [model.tree_])])


def _result(model, X, y, all_folds):
    """As `references` measures its programs. It leaves the model fitted on all rows."""
    held = [folds == fold for folds in all_folds for fold in range(folds.max() + 1)]
    right = [clone(model).fit(X[~rows], y[~rows]).predict(X[rows]) == y[rows] for rows in held]
    return Result(_size(model.fit(X, y)), np.concatenate(right).mean())


def _branches(tree):
    """As `references.j48` lists them."""
    (records, categories), depths = conditions_of(tree), tree.compute_node_depths() - 2
    for node in range(1, tree.node_count):
        feature, kind, threshold, start, _ = records[node].tolist()
        value = categories[start] if kind == AMONG else threshold
        leaf = tree.best_class[node, 0], round(tree.weighted_n_node_samples[node], 2)
        yield (
            depths[node],
            feature,
            _SIGNS[kind],
            value,
            *(leaf if tree.feature[node] < 0 else [None] * 2),
        )


def _side_by_side(ours, theirs):
    return f"{ours.size:8.1f}{theirs.size:8.1f}{ours.accuracy:8.1%}{theirs.accuracy:8.1%}"


def _j48(options):
    print(f"{'C4.5, then J48':20}{'leaves':>16}{'accuracy':>16}  same tree")
    for name in WEKA_TABLES:
        (X, y), model = weka_table(name), C45Classifier(device=options.device)
        theirs, branches = references.j48(X, y, folds := [ten_folds(y, 0)])
        ours = _result(model, X, y, folds)
        print(f"{name:20}{_side_by_side(ours, theirs)}  {list(_branches(model.tree_)) == branches}")


def _c50(options):
    tables = {name: weka_table(name) for name in WEKA_TABLES}
    for mode, settings in MODES.items():
        print(f"\n{f'C5.0 {mode}, then R':20}{'size':>16}{'accuracy':>16}")
        model, found = C50Classifier(device=options.device, **settings), []
        for name, (X, y) in tables.items():
            folds = [ten_folds(y, seed) for seed in range(_REPEATS)]
            found.append([_result(model, X, y, folds), references.c50(X, y, folds, mode)])
            print(f"{name:20}{_side_by_side(*found[-1])}")
        sizes, accuracies, _ = np.transpose(found)
        # R gives up boosting the smallest tables, and then reports no size.
        totals = sizes[:, ~np.isnan(sizes[1])].sum(axis=1)
        print(
            f"{'total, and mean':20}{_side_by_side(*map(Result, totals, accuracies.mean(axis=1)))}"
        )
    for kind in (C45Classifier, C50Classifier):
        rules = [rule for table in tables.values() for rule in kind(rules=True).fit(*table).rules_]
        n_conditions = sum(len(rule.conditions) for rule in rules)
        print(f"{kind.__name__}: {len(rules)} rules and {n_conditions} conditions in all")


def _large(title, X, y, modes, options):
    """Sizes and times on all rows, and accuracy on a held-out quarter."""
    print(f"\n{title}\n{'':20}{'size':>16}{'accuracy':>16}{'seconds':>16}   ratio")
    for mode in modes:
        theirs = references.c50(X, y, folds := [_quarter(len(y))], mode)
        for kind in [C50Classifier] if mode == "boosted" else [C50Classifier, C45Classifier]:
            model = kind(device=options.device, **MODES[mode])
            ours = _result(model, X, y, folds)
            (seconds,) = alternating_medians(partial(model.fit, X, y), rounds=3)
            times = f"{seconds:8.2f}{theirs.seconds:8.1f}{theirs.seconds / seconds:8.0f}"
            print(
                f"{f'{kind.__name__[:3]} {mode}':20}{_side_by_side(ours, theirs)}{times}",
                flush=True,
            )


def _flights(options):
    X = data.raw_flights().reset_index(drop=True)
    X["time_hour"] = X["time_hour"].str[:-1].to_numpy("datetime64[s]").astype(np.int64)
    y = np.where(X.pop("arr_delay") > 15, "late", "on time").astype(object)
    _large("flights over 15 minutes late; gputree, then R", X, y, MODES, options)


def _speed(options):
    X, y = generated_table(2_000_000)
    tenth = X[:200_000], y[:200_000]
    _large("generated, 200,000 × 28; gputree, then R", *tenth, ["tree", "rules"], options)
    for kind in (C50Classifier, C45Classifier):
        fit = kind(device=options.device).fit
        small, large = alternating_medians(partial(fit, *tenth), partial(fit, X, y), rounds=3)
        print(f"{kind.__name__}: 2M rows take {large:.2f} s, {large / small:.1f} times as long")


PARTS = {"j48": _j48, "c50": _c50, "flights": _flights, "speed": _speed}


def run(options):
    for part in options.parts:
        PARTS[part](options)
