"""What a script written for `sklearn.tree` relies on."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gputree
from bench.cases import make_case
from gputree.generated import generated_table

NAMES = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def both(name, X, y, weights=None, **settings):
    return (
        getattr(module, name)(random_state=0, **settings).fit(X, y, weights)
        for module in (gputree, sklearn_tree)
    )


@pytest.mark.parametrize("name", NAMES)
def test_every_name_and_default_is_there(name):
    ours, theirs = both(name, *load_iris(return_X_y=True, as_frame=True))
    assert set(sklearn_tree.__all__) <= set(gputree.__all__)
    assert public(theirs) - {"class_weight"} <= public(ours)  # its regressors have an idle one
    assert public(theirs.tree_) - public(ours.tree_) == {"compute_partial_dependence"}
    defaults = {**theirs.get_params(), "categorical_features": "from_dtype"}
    assert defaults.items() <= ours.get_params().items()
    for method in ("fit", "predict", "apply", "decision_path", "cost_complexity_pruning_path"):
        assert (
            inspect.signature(getattr(ours, method)).parameters.keys()
            == inspect.signature(getattr(theirs, method)).parameters.keys()
        )


def smooth_table():
    random = np.random.default_rng(0)
    X, weights = random.random((600, 3), np.float32), random.random(600)  # weights prevent ties
    return X, X @ random.standard_normal((3, 2)) + random.standard_normal((600, 2)) / 4, weights


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (NAMES[0], {"criterion": "entropy", "class_weight": "balanced"}),
        (NAMES[0], {"class_weight": [{0: 3}, {1: 0.5}], "min_impurity_decrease": 0.004}),
        (NAMES[1], {"min_impurity_decrease": 0.002}),
        (NAMES[1], {"criterion": "poisson", "max_leaf_nodes": 12}),
        (NAMES[1], {"criterion": "absolute_error", "min_impurity_decrease": 0.002}),
    ],
    ids=str,
)
def test_several_outputs_give_scikit_learns_tree(name, settings):
    X, y, weights = smooth_table()
    y = (
        np.exp(y)
        if name == NAMES[1]
        else np.column_stack([y[:, 0] > y[:, 0].mean(), y[:, 1].argsort().argsort() // 200])
    )
    ours, theirs = both(name, X, y, weights, max_depth=4, min_samples_leaf=25, **settings)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(np.sort(ours.tree_.impurity), np.sort(theirs.tree_.impurity), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    if name == NAMES[0]:
        assert_array_equal(ours.n_classes_, theirs.n_classes_)
        assert_allclose(np.hstack(ours.predict_proba(X)), np.hstack(theirs.predict_proba(X)))


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "poisson", "absolute_error"])
def test_monotonic_constraints_give_scikit_learns_tree(criterion):
    X, y, weights = smooth_table()
    y = np.exp(np.sin(7 * X[:, 0]) + X[:, 0] - X[:, 1] + y[:, 0])
    name, y = (NAMES[0], y > np.median(y)) if criterion == "gini" else (NAMES[1], y)
    settings = {"monotonic_cst": [1, -1, 0], "max_depth": 4, "min_samples_leaf": 25}
    ours, theirs = both(name, X, y, weights, criterion=criterion, **settings)
    assert_allclose(ours.tree_.value, theirs.tree_.value)
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    assert_array_equal(ours.tree_.compute_node_depths(), theirs.tree_.compute_node_depths())


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize(
    "settings",
    [{}, {"splitter": "random"}, {"criterion": "absolute_error"}, {"ccp_alpha": 0.01}],
    ids=str,
)
def test_predictions_never_fall_along_a_rising_feature(settings):
    model, (X, y, _) = make_case("monotonic", 3000, max_bins=15, **settings)
    model.fit(X, y)
    for feature, direction in ((0, 1), (2, -1), (4, 1)):
        moved = X.copy()
        moved[:, feature] += 0.7
        assert np.min(direction * (model.predict(moved) - model.predict(X))) == 0


@pytest.mark.usefixtures("either_search")
def test_the_random_splitter_draws_evenly_between_the_extremes():
    X = np.linspace(0, 1, 1000)[:, None] ** 3
    drawn = [
        gputree.ExtraTreeRegressor(max_depth=1, random_state=seed)
        .fit(X, X[:, 0])
        .tree_.threshold[0]
        for seed in range(400)
    ]
    assert_allclose(np.quantile(drawn, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.06)


def test_a_huge_target_in_one_output_hides_no_other(device):
    X = np.column_stack([np.arange(64) % 5, np.arange(64)])
    y = np.column_stack([X[:, 1] > 20, np.where(X[:, 1] == 63, 1e20, 1e8)])
    model = gputree.DecisionTreeRegressor(device=device).fit(X, y)
    assert (model.get_n_leaves(), model.predict(X).tolist()) == (3, y.tolist())


def test_class_weights_on_the_gpu(cupy):
    X, y = generated_table(200, 12, 3)
    model = gputree.DecisionTreeClassifier(class_weight={0: 0, 1: 5}, max_depth=2, device="cuda")
    on_gpu = model.fit(cupy.asarray(X), cupy.asarray(y)).tree_.value
    assert_array_equal(
        on_gpu, model.set_params(class_weight=None).fit(X, y, np.array([0, 5, 1])[y]).tree_.value
    )


def test_scikit_learns_tools_take_a_raw_table():
    X, y = generated_table(600, 12)
    X = pd.DataFrame({"x": X[:, 3], "kind": np.array(list("abcd"))[2 * y + (X[:, 0] > 0)]})
    model = gputree.DecisionTreeClassifier(max_depth=2)
    assert cross_val_score(model, X, y).min() == 1
    assert GridSearchCV(model, {"ccp_alpha": [1.0, "1se"]}).fit(X, y).best_params_ == {
        "ccp_alpha": "1se"
    }
    assert CalibratedClassifierCV(model).fit(X, y).score(X, y) == 1
    assert AdaBoostClassifier(model).fit(X, y).score(X, y) == 1
    assert permutation_importance(model.fit(X, y), X, y).importances_mean.argmax() == 1
    dependence = partial_dependence(model, X, ["kind"], categorical_features=["kind"])
    assert dependence.average.tolist() == [[0, 0, 1, 1]]


def test_ensembles_and_pipelines_predict_as_with_scikit_learns_trees():
    X, y, weights = smooth_table()
    y = y[:, 0] > y[:, 0].mean()
    for wrap in (AdaBoostClassifier, BaggingClassifier):
        ours, theirs = (
            make_pipeline(
                StandardScaler(), wrap(module.DecisionTreeClassifier(max_depth=1), random_state=0)
            )
            .fit(X, y, **{f"{wrap.__name__.lower()}__sample_weight": weights})
            .predict_proba(X)
            for module in (gputree, sklearn_tree)
        )
        assert_allclose(ours, theirs)


def test_the_text_of_a_numeric_tree_is_scikit_learns():
    X, y, weights = smooth_table()
    ours, theirs = both(NAMES[1], X, y[:, 0], weights, max_depth=3)
    assert gputree.export_text(ours, decimals=4) == sklearn_tree.export_text(theirs, decimals=4)
