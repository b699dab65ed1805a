"""Each library's fastest honest way to grow one tree, a forest or a boosted model.

For XGBoost and LightGBM a tree is one unshrunk, unpenalized boosting round, and for oneDAL a forest
of one tree without sampling. Among many classes LightGBM grows a tree per class.
"""

import importlib.util

from gputree.workers import usable_cores


def _kind(module, name, n_classes):
    return getattr(module, name + ("Classifier" if n_classes else "Regressor"))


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


def _single(module, family, **settings):
    def make(n_classes, depth, device):
        kind = _kind(importlib.import_module(module), family, n_classes)
        own = {"device": device} if module == "gputree" else {}
        return kind(max_depth=depth, **own, **settings)

    return make


def _classic(family):
    """No peer has these, so each stands beside the tree that scikit-learn offers in its place."""
    stand_in = _single("sklearn.tree", "DecisionTree", criterion="entropy")
    return {"gputree": _single("gputree", family), "scikit-learn": stand_in}


def _forest(module, family="RandomForest"):
    def make(n_classes, depth, device):
        kind = _kind(importlib.import_module(module), family, n_classes)
        own = {"device": device} if module == "gputree" else {}
        return kind(FOREST_TREES, max_depth=depth, n_jobs=usable_cores(), random_state=0, **own)

    return make


def _histogram_boosting(module):
    def make(n_classes, depth, device):
        kind = _kind(importlib.import_module(module), "HistGradientBoosting", n_classes)
        own = {"device": device} if module == "gputree" else {}
        leaves = None if depth else LEAVES
        return kind(
            max_depth=depth, max_leaf_nodes=leaves, early_stopping=False, random_state=0, **own
        )

    return make


def _xgboost_rounds(n_classes, depth, device):
    import xgboost

    growth = {} if depth else {"max_leaves": LEAVES, "grow_policy": "lossguide"}
    return _kind(xgboost, "XGB", n_classes)(
        learning_rate=0.1, max_depth=depth or 0, device=device, n_jobs=usable_cores(), **growth
    )


def _lightgbm_rounds(n_classes, depth, _device):
    import lightgbm

    return _kind(lightgbm, "LGBM", n_classes)(
        max_depth=depth or -1,
        num_leaves=2**depth if depth else LEAVES,
        n_jobs=usable_cores(),
        verbose=-1,
    )


FOREST_TREES = 30
LEAVES = 31  # of a boosted tree with no limit on its depth; all libraries default to 100 rounds
LIBRARIES = {
    "gputree": "gputree",
    "scikit-learn": "sklearn",
    "oneDAL": "sklearnex",
    "XGBoost": "xgboost",
    "LightGBM": "lightgbm",
}
_FORESTS = {
    "gputree": "gputree",
    "scikit-learn": "sklearn.ensemble",
    "oneDAL": "sklearnex.ensemble",
}
CLASSIC = {"id3": "ID3", "c4.5": "C45", "c5.0": "C50"}
MODELS = {
    "tree": {
        "gputree": _single("gputree", "DecisionTree"),
        "scikit-learn": _single("sklearn.tree", "DecisionTree", random_state=0),
        "oneDAL": _onedal,
        "XGBoost": _xgboost,
        "LightGBM": _lightgbm,
    },
    "extra-tree": {
        "gputree": _single("gputree", "ExtraTree", random_state=0),
        "scikit-learn": _single("sklearn.tree", "ExtraTree", random_state=0),
    },
    **{name: _classic(family) for name, family in CLASSIC.items()},
    "forest": {name: _forest(module) for name, module in _FORESTS.items()},
    "extra-trees": {name: _forest(module, "ExtraTrees") for name, module in _FORESTS.items()},
    "boosting": {
        "gputree": _histogram_boosting("gputree"),
        "scikit-learn": _histogram_boosting("sklearn.ensemble"),
        "XGBoost": _xgboost_rounds,
        "LightGBM": _lightgbm_rounds,
    },
}
ON_GPU = ("gputree", "XGBoost")


def installed(model):
    return [name for name in MODELS[model] if importlib.util.find_spec(LIBRARIES[name])]


def make_model(name, n_classes, depth, device, model="tree"):
    """`n_classes` is 0 for regression."""
    return MODELS[model][name](n_classes, depth, device)


def node_count(model):
    if hasattr(model, "tree_"):
        return model.tree_.node_count
    if hasattr(model, "get_booster"):
        return sum(dump.count("\n") for dump in model.get_booster().get_dump())
    if hasattr(model, "booster_"):
        lines = model.booster_.model_to_string().splitlines()
        return sum(2 * int(line[11:]) - 1 for line in lines if line.startswith("num_leaves="))
    if hasattr(model, "_grove"):
        return len(model._grove.ensemble.routes)
    if hasattr(model, "_predictors"):
        return sum(len(tree.nodes) for trees in model._predictors for tree in trees)
    return sum(tree.tree_.node_count for tree in model.estimators_)
