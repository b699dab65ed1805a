"""Small tables against a brute-force oracle, and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from bench.cases import CASES, FEW, MANY, make_case
from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from tests import naive

# The cases in which nothing but the score decides, and the settings that leave it so.
BEST_CASES = [case for case in CASES if case not in ("monotonic", "random")]


def unhindered_case(case, n_rows, seed=0, **settings):
    unlimited = {"max_features": None, "max_leaf_nodes": None, "min_impurity_decrease": 0}
    model, (X, y, weights) = make_case(case, n_rows, seed, **unlimited, **settings)
    if X.shape[1] > MANY:  # many categories would be discounted
        model.categorical_features = [FEW]
    return model, (X, y, weights)


def assert_every_split_is_best(model, X, y, weights):
    weights = np.ones(len(X)) if weights is None else weights
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    tree, criterion = model.tree_, model.criterion
    least_weight = model.min_weight_fraction_leaf * weights.sum()
    for node, rows, depth in naive.walk(tree, X):
        own = y[rows], weights[rows], criterion
        if depth == model.max_depth or len(np.unique(y[rows], axis=0)) == 1:
            assert tree.children_left[node] == -1
            continue

        def is_allowed(left, weights=weights[rows]):
            is_large = min(left.sum(), (~left).sum()) >= model.min_samples_leaf
            return is_large and min(weights[left].sum(), weights[~left].sum()) >= least_weight

        best = naive.best_score(X[rows], *own, is_allowed, model.is_categorical_)
        assert (best is None) == (tree.children_left[node] == -1)
        if best is not None:
            left = naive.goes_left(tree, node, X[rows])
            assert is_allowed(left)
            made = naive.score(*own, left)
            assert made == pytest.approx(best, rel=1e-7, abs=1e-9 * weights[rows].sum())


@pytest.mark.parametrize("case", BEST_CASES)
def test_every_split_is_the_best(device, case):
    model, data = unhindered_case(case, 80, seed=len(device), device=device)
    assert_every_split_is_best(model.fit(*data), *data)


@pytest.mark.parametrize("case", ["regression", "regression, weights", "three outputs"])
def test_every_split_by_absolute_error_is_the_best(case, tune):
    tune("cpu.presorted.backend", SHARED_ITEMS=150)
    model, data = unhindered_case(case, 70, criterion="absolute_error")
    assert_every_split_is_best(model.set_params(categorical_features=None).fit(*data), *data)


def test_five_thousand_rows_are_searched_exactly(device):
    random = np.random.default_rng(0)
    X, y = random.random((5000, 2)), random.random(5000)  # noise, where bins would miss the best
    model = DecisionTreeRegressor(max_depth=2, max_bins=4, device=device).fit(X, y)
    assert_every_split_is_best(model, X, y, None)


def test_iris_scores_as_in_scikit_learn(device):
    X, X_test, y, y_test = train_test_split(
        *load_iris(return_X_y=True), test_size=0.2, random_state=42
    )
    theirs = sklearn_tree.DecisionTreeClassifier(random_state=42).fit(X, y).score(X_test, y_test)
    assert DecisionTreeClassifier(device=device).fit(X, y).score(X_test, y_test) == theirs == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 25},
        {"min_samples_leaf": 0.07},
        {"min_samples_split": 150},
        {"min_samples_split": 0.4},
        {"min_impurity_decrease": 0.02},
        {"min_weight_fraction_leaf": 0.06},
        {"max_depth": 4, "min_samples_leaf": 20, "ccp_alpha": 0.004},
        {"max_leaf_nodes": 9},
        {"max_leaf_nodes": 6, "max_depth": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "log_loss", "squared_error", "poisson"])
def test_parameters_mean_what_they_do_in_scikit_learn(device, criterion, settings):
    random = np.random.default_rng(3)
    X, weights = random.random((500, 3), np.float32), random.random(500)  # weights prevent ties
    y = X.sum(axis=1) + random.standard_normal(500) / 3
    X[random.random(500) < 0.1, 0] = np.nan
    kinds = DecisionTreeRegressor, sklearn_tree.DecisionTreeRegressor
    if criterion == "poisson":
        y = y**2
    elif criterion != "squared_error":
        kinds, y = (DecisionTreeClassifier, sklearn_tree.DecisionTreeClassifier), y.round()
    ours = kinds[0](criterion=criterion, device=device, **settings).fit(X, y, weights)
    theirs = kinds[1](criterion=criterion, random_state=0, **settings).fit(X, y, weights)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    if "max_leaf_nodes" not in settings:  # scikit-learn numbers those trees in order of growth
        assert_array_equal(ours.apply(X), theirs.apply(X))
        for name in (
            *("children_left", "children_right", "feature", "threshold", "value", "impurity"),
            *("n_node_samples", "weighted_n_node_samples", "n_classes", "node_count"),
        ):
            assert_allclose(
                getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-12, err_msg=name
            )


def test_a_tie_goes_to_the_wider_gap(device):
    # Both columns part rows 0 and 1 in the left child. In column 2, other rows lie between them.
    X = [[0, 0, 0], [0, 1, 9], *([1, 2 + row % 2 * -3, 1 + row] for row in range(6))]
    model = DecisionTreeClassifier(device=device).fit(X, [0, 1, 2, 2, 2, 2, 2, 2])
    assert model.tree_.feature[:2].tolist() == [0, 2]


def test_a_regression_tie_goes_to_the_feature_used_before(device):
    X = [[0, 0], [9, 1], [4, 2], [5, 3]]
    model = DecisionTreeRegressor(device=device).fit(X, [0, 1, 100, 100])
    assert model.tree_.feature[:2].tolist() == [1, 1]
