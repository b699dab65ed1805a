"""Subsets of categories. `test_exact_search` checks those of few categories by brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.metrics import roc_auc_score

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.generated import generated_table
from tests import naive


def root_and_best(kind, criterion, n_categories, n_classes, seed, device="cpu"):
    random = np.random.default_rng(seed)
    codes, weights = random.integers(n_categories, size=400), random.random(400)
    odds = random.standard_normal((n_categories, n_classes or 1))[codes]
    y = (odds + random.gumbel(size=odds.shape)).argmax(axis=1) if n_classes else np.exp(odds[:, 0])
    X = np.where(codes, codes, np.nan)[:, None]
    model = kind(criterion=criterion, max_depth=1, categorical_features=[0], device=device)
    left = naive.goes_left(model.fit(X, y, weights).tree_, 0, X)
    return naive.score(y, weights, criterion, left), naive.best_score(
        X, y, weights, criterion, lambda _: True, [True]
    )


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("criterion", ["gini", "entropy", "error", "squared_error", "poisson"])
def test_the_subset_is_exact_for_two_classes_and_regression(device, criterion):
    n_classes = 2 if criterion in ("gini", "entropy", "error") else 0
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    assert_allclose(*root_and_best(kind, criterion, 10, n_classes, 0, device), rtol=1e-7)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_the_subset_is_nearly_the_best_among_many_classes(criterion):
    found = np.array([root_and_best(DecisionTreeClassifier, criterion, 10, 5, s) for s in range(8)])
    assert np.mean(found[:, 0] / found[:, 1]) > 0.97


@pytest.mark.parametrize("n_classes", [0, 2, 7])
def test_five_thousand_categories_are_learned(real_device, n_classes):
    random = np.random.default_rng(0)
    codes, effects = random.integers(5000, size=60_000), random.integers(n_classes or 9, size=5000)
    X = pd.DataFrame({"noise": random.random(len(codes)), "kind": codes.astype(str)})
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = kind(device=real_device, max_depth=6).fit(X[:50_000], effects[codes[:50_000]])
    assert np.mean(model.predict(X[50_000:]) == effects[codes[50_000:]]) > 0.999


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [
        *[(0, {}), (0, {"criterion": "absolute_error"}), (2, {}), (2, {"criterion": "entropy"})],
        *[(2, {"class_weight": {0: 1, 1: 30}}), (5, {}), (5, {"criterion": "entropy"})],
    ],
    ids=str,
)
def test_identifiers_do_not_lower_held_out_accuracy(n_classes, settings):
    X, y = generated_table(24_000, 12, n_classes)
    X, random = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(0)
    ids = {f"id{n}": random.integers(n, size=len(X)).astype(str) for n in (10**6, 8000, 1000)}
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor

    def score(X, **more):
        model = kind(max_depth=7, **settings, **more).fit(X[:16_000], y[:16_000])
        if (
            "class_weight" in settings
        ):  # nearly every row is given the heavy class, so ranking says more
            return roc_auc_score(y[16_000:], model.predict_proba(X[16_000:])[:, 1])
        return model.score(X[16_000:], y[16_000:])

    assert score(X.assign(**ids)) > score(X) - 0.01
    assert score(X.assign(**ids), category_penalty=0) < score(X) - 0.02


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_identifiers_are_split_on_when_nothing_else_can_be(device, splitter):
    X, y = pd.DataFrame({"id": np.arange(150).astype(str)}), np.arange(150) % 4
    model = DecisionTreeClassifier(device=device, splitter=splitter, max_bins=15).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_absolute_error_parts_categories():
    X, y = pd.DataFrame({"kind": list("abcd") * 5}), [0, 9, 1, 8] * 5
    model = DecisionTreeRegressor(criterion="absolute_error", min_impurity_decrease=3.5).fit(X, y)
    assert model.predict(X[:4]).tolist() == [0.5, 8.5, 0.5, 8.5]


def test_a_category_that_a_node_never_saw_follows_its_missing_values(device):
    X = pd.DataFrame({"x": [0] * 4 + [1] * 4, "kind": list("abbb") + list("aacc")})
    model = DecisionTreeRegressor(device=device).fit(X, [0, 1, 1, 1, 9, 9, 9, 9])
    assert model.predict(pd.DataFrame({"x": [0, 0], "kind": ["c", None]})).tolist() == [1, 1]


@pytest.mark.skipif(
    "categorical_features" not in sklearn_tree.DecisionTreeRegressor().get_params(),
    reason="needs scikit-learn 1.10",
)
def test_without_the_penalty_the_tree_is_scikit_learns():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(40, size=2000), random.random(2000, np.float32)])
    y = random.random(40)[X[:, 0].astype(int)] + X[:, 1] + random.random(2000)
    settings = {"max_depth": 4, "categorical_features": [0]}
    ours = DecisionTreeRegressor(category_penalty=0, **settings).fit(X, y)
    assert_allclose(
        ours.predict(X), sklearn_tree.DecisionTreeRegressor(**settings).fit(X, y).predict(X)
    )


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_node_that_draws_only_an_identifier_draws_again(device, splitter):
    X, y = generated_table(300, 12)
    X = pd.DataFrame({"x": X[:, 4], "id": np.arange(300).astype(str)})
    model = DecisionTreeClassifier(max_features=1, splitter=splitter, random_state=0, device=device)
    tree = model.fit(X, y).tree_
    assert tree.n_node_samples[tree.feature == 1].max(initial=0) < 4


@pytest.mark.parametrize("n_categories", [49, 50, 51, 52, 70])
def test_a_subset_is_followed_alike_on_both_sides_of_the_masks_limit(n_categories, cupy):
    random = np.random.default_rng(n_categories)
    X = np.append(np.arange(n_categories), np.nan).repeat(3)[:, None]
    y = random.permutation(n_categories + 1).repeat(3)
    model = DecisionTreeRegressor(categorical_features=[0], category_penalty=0).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict(cupy.asarray(X)).get(), y)
    assert model.predict([[1000.0]]) == y[-1]
