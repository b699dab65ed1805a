"""Each library's fastest honest way to grow one tree.

For XGBoost and LightGBM that is one unshrunk, unpenalized boosting round, and for oneDAL a forest
of one tree without sampling. Among many classes LightGBM grows a tree per class.
"""

import importlib.util

from gputree.cpu.workers import usable_cores


def _kind(module, name, n_classes):
    return getattr(module, name + ("Classifier" if n_classes else "Regressor"))


def _gputree(n_classes, depth, device):
    import gputree

    return _kind(gputree, "DecisionTree", n_classes)(max_depth=depth, device=device)


def _scikit_learn(n_classes, depth, _device):
    from sklearn import tree

    return _kind(tree, "DecisionTree", n_classes)(max_depth=depth, random_state=0)


def _onedal(n_classes, depth, _device):
    from sklearnex import ensemble

    return _kind(ensemble, "RandomForest", n_classes)(
        1,
        max_depth=depth,
        bootstrap=False,
        max_features=None,
        n_jobs=usable_cores(),
        random_state=0,
    )


def _xgboost(n_classes, depth, device):
    import xgboost

    return _kind(xgboost, "XGB", n_classes)(
        n_estimators=1,
        learning_rate=1,
        max_depth=depth or 0,
        reg_lambda=0,
        min_child_weight=0,
        multi_strategy="multi_output_tree" if n_classes > 2 else "one_output_per_tree",
        device=device,
        n_jobs=usable_cores(),
    )


def _lightgbm(n_classes, depth, _device):
    import lightgbm

    return _kind(lightgbm, "LGBM", n_classes)(
        n_estimators=1,
        learning_rate=1,
        max_depth=depth or -1,
        num_leaves=2 ** min(depth or 17, 17),  # its limit
        min_child_samples=1,
        force_col_wise=True,
        n_jobs=usable_cores(),
        verbose=-1,
    )


LIBRARIES = {
    "gputree": ("gputree", _gputree),
    "scikit-learn": ("sklearn", _scikit_learn),
    "oneDAL": ("sklearnex", _onedal),
    "XGBoost": ("xgboost", _xgboost),
    "LightGBM": ("lightgbm", _lightgbm),
}
ON_GPU = ("gputree", "XGBoost")


def installed():
    return [name for name, (module, _) in LIBRARIES.items() if importlib.util.find_spec(module)]


def make_model(name, n_classes, depth, device):
    """`n_classes` is 0 for regression."""
    return LIBRARIES[name][1](n_classes, depth, device)


def node_count(model):
    if hasattr(model, "tree_"):
        return model.tree_.node_count
    if hasattr(model, "get_booster"):
        return sum(dump.count("\n") for dump in model.get_booster().get_dump())
    if hasattr(model, "booster_"):
        lines = model.booster_.model_to_string().splitlines()
        return sum(2 * int(line[11:]) - 1 for line in lines if line.startswith("num_leaves="))
    return model.estimators_[0].tree_.node_count
