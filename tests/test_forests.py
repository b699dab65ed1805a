"""Forests: their draws, their trees, and scikit-learn's parameters."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error

from bench.cases import FORESTS, make_case
from bench.lockstep import assert_same_ensemble, assert_same_tree
from gputree import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gputree.generated import generated_table


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("case", FORESTS)
def test_each_device_and_any_batches_give_the_same_forest(device, case, tune):
    tune("cpu.backend", BATCH_ENTRIES=1)
    model, data = make_case(case, 260, max_bins=15, device="cpu", n_jobs=1)
    model.fit(*data)
    tune("cpu.backend", BATCH_ENTRIES=1000, _BATCHES_PER_TEAM=0.5)
    tune("kernels.backend", TEAM_ENTRIES=300)
    other = clone(model).set_params(device=device, n_jobs=4).fit(*data)
    assert other.device_ == device
    assert_same_ensemble(model, other)


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("case", FORESTS)
def test_working_on_the_drawn_features_alone_changes_nothing(case, tune):
    forests = []
    for ratio in (0, np.inf):
        tune("estimators.problem", COUNTED_DRAWS_RATIO=ratio)
        tune("cpu.subtree", SORTED_DRAWS_RATIO=ratio)
        model, (X, y, weights) = make_case(case, 3000, max_bins=15, device="cpu")
        X = X.astype(float)
        X[:, 1] = np.where(np.isnan(X[:, 0]), np.nan, 1 + np.arange(3000) % 97 * 2.0**-45)
        X[:, 5] = X[:, 2] > 0
        X[:300] = X[0]  # equal rows, so that all draws come to nothing
        forests.append(model.fit(X, y, weights))
    assert_same_ensemble(*forests)


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (RandomForestClassifier, {}),
        (RandomForestClassifier, {"criterion": "entropy", "min_weight_fraction_leaf": 0.03}),
        (RandomForestClassifier, {"ccp_alpha": 0.01, "min_impurity_decrease": 0.002}),
        (RandomForestRegressor, {"min_impurity_decrease": 0.002}),
        (RandomForestRegressor, {"criterion": "absolute_error", "max_depth": 3}),
        (RandomForestRegressor, {"criterion": "poisson", "max_leaf_nodes": 9}),
        (RandomForestRegressor, {"monotonic_cst": [1]}),
    ],
)
def test_each_tree_is_the_single_tree_of_its_draws(kind, parameters):
    random = np.random.default_rng(0)
    X = random.standard_normal((400, 1))
    y = np.exp(np.sin(3 * X[:, 0]) + random.standard_normal(400) / 3)
    y = np.digitize(y, [0.6, 1.5]) if kind is RandomForestClassifier else y
    forest = kind(3, random_state=0, min_samples_leaf=4, **parameters).fit(X, y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        alone = clone(tree).fit(X, y, np.bincount(rows, minlength=400))
        assert len(rows) == 400
        assert_array_equal(tree.tree_.threshold, alone.tree_.threshold)
        assert_array_equal(tree.tree_.n_node_samples, alone.tree_.n_node_samples)
        for name in ("value", "impurity", "weighted_n_node_samples"):
            assert_allclose(getattr(tree.tree_, name), getattr(alone.tree_, name), 1e-12, 1e-14)


@pytest.mark.parametrize("case", FORESTS)
def test_a_forest_predicts_the_mean_of_its_trees(case, cupy):
    model, (X, y, weights) = make_case(case, 400, device="cpu")
    model.fit(X, y, weights)
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    predicted = getattr(model, method)(X)
    assert_allclose(predicted, np.mean([getattr(tree, method)(X) for tree in model], axis=0))
    assert_array_equal(getattr(model, method)(cupy.asarray(X)).get(), predicted)
    assert_array_equal(model.predict(cupy.asarray(X)).get(), model.predict(X))
    assert_array_equal(model.apply(X).T, [tree.apply(X) for tree in model])
    assert_array_equal(model.apply(cupy.asarray(X)).get(), model.apply(X))
    paths, borders = model.decision_path(X)
    assert (paths[:, borders[1] : borders[2]] != model[1].decision_path(X)).nnz == 0
    assert_allclose(model.feature_importances_, np.mean([t.feature_importances_ for t in model], 0))
    assert_same_ensemble(model, pickle.loads(pickle.dumps(model)))


def test_rows_are_drawn_in_proportion_to_their_weights():
    X, weights = np.arange(5.0)[:, None], np.array([0, 1, 2, 0, 5])
    model = RandomForestRegressor(2, max_samples=40_000, random_state=0).fit(X, X[:, 0], weights)
    first, second = (np.bincount(rows, minlength=5) for rows in model.estimators_samples_)
    assert first.sum() == 40_000 and (first != second).any()
    assert_allclose(first, weights * 5000, 0.05)
    assert_same_ensemble(model, clone(model).fit(X, X[:, 0], weights * 2.0**-40))


def test_a_share_of_whole_weights_draws_as_from_repeated_rows():
    X, y = generated_table(60, 12, 0)
    weights = np.arange(60) % 4
    model = RandomForestRegressor(5, max_samples=1.0, random_state=0)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(model.fit(X, y, weights).predict(X), repeated.predict(X))


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balancing_gives_each_class_half_of_a_root(class_weight):
    X, y = np.arange(2000.0)[:, None], np.arange(2000) % 10 == 0
    weights = np.where(y, 3.0, 1.0)
    model = RandomForestClassifier(4, class_weight=class_weight, max_depth=1, random_state=0)
    shares = [tree.tree_.value[0, 0, 1] for tree in model.fit(X, y, weights)]
    assert_allclose(shares, 0.5, 0.1 if class_weight == "balanced" else 1e-12)


def test_out_of_bag_predictions_come_from_the_trees_that_left_a_row_out(device, cupy):
    X, y = generated_table(60, 12, 0)
    model = RandomForestRegressor(25, max_depth=2, oob_score=mean_absolute_error, random_state=0)
    model.set_params(device=device).fit(cupy.asarray(X) if device == "cuda" else X, y)
    left_out = [~np.isin(np.arange(60), rows) for rows in model.estimators_samples_]
    expected = np.average([tree.predict(X) for tree in model], axis=0, weights=left_out)
    assert_allclose(model.oob_prediction_, expected)
    assert model.oob_score_ == pytest.approx(np.abs(expected - y).mean())


def test_the_out_of_bag_score_estimates_held_out_accuracy():
    X, y = generated_table(6000, 12)
    model = RandomForestClassifier(150, oob_score=True, random_state=0).fit(X[:3000], y[:3000])
    assert model.oob_score_ == pytest.approx(model.score(X[3000:], y[3000:]), abs=0.04)
    assert_allclose(model.oob_decision_function_.sum(axis=1), 1)
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores"):
        model.set_params(n_estimators=2).fit(X[:99], y[:99])
    assert not hasattr(model.set_params(oob_score=False).fit(X[:99], y[:99]), "oob_score_")


def test_a_warm_start_adds_the_trees_that_one_fit_would_have():
    model, data = make_case("forest, categories", 300, n_estimators=5, device="cpu")
    warm = clone(model).set_params(n_estimators=2, warm_start=True).fit(*data)
    first = warm.estimators_[0].tree_
    assert_same_ensemble(model.fit(*data), warm.set_params(n_estimators=5).fit(*data))
    assert_same_tree(first, warm.estimators_[0].tree_)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        warm.fit(*data)
    with pytest.raises(ValueError, match="must be larger or equal"):
        warm.set_params(n_estimators=4).fit(*data)
    with pytest.raises(ValueError, match="the classes of the earlier fit"):
        warm.set_params(n_estimators=6).fit(data[0], data[1] + 1)
    assert len(warm.estimators_) == 5


def test_a_warm_start_reads_categories_as_the_first_fit_did():
    first = pd.DataFrame({"town": list("bcdbcd")})
    model = ExtraTreesRegressor(2, warm_start=True).fit(first, [1, 2, 3] * 2)
    model.set_params(n_estimators=4).fit(pd.DataFrame({"town": list("abcd")}), [9, 1, 2, 3])
    assert_allclose(model.predict(first), [1, 2, 3] * 2)


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("max_features", [1, 1.0])
def test_duplicate_columns_share_importance(max_features):
    X, y = generated_table(200, 12, 0)
    model = RandomForestRegressor(500, max_features=max_features, max_depth=2, random_state=0)
    shares = model.fit(X[:, [2, 2, 2, 2, *range(12)]], y + 9 * X[:, 2]).feature_importances_[:4]
    assert_allclose(shares, shares.mean(), 0.3)


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize(
    "column",
    [
        20240101 + np.arange(300) % 31,
        1 + np.arange(300) * 2.0**-52,
        np.r_[-np.inf, np.linspace(-1, 1, 297) * 1.7e308, np.inf, np.nan],
        2**62 + np.arange(300),
    ],
    ids=["dates", "adjacent doubles", "extremes", "wide integers"],
)
def test_without_a_bootstrap_a_forest_fits_its_rows(kind, column):
    X = np.zeros((300, 9), column.dtype)
    X[:, 4], y = column, np.unique(column, return_inverse=True)[1] % 2
    assert_array_equal(kind(3, bootstrap=False).fit(X, y).predict_proba(X)[:, 1], y)


def test_a_class_without_weight_keeps_its_column():
    X, y = np.arange(90.0)[:, None], np.repeat(list("abc"), 30)
    model = RandomForestClassifier(60, oob_score=True, random_state=0).fit(X, y, y != "a")
    assert_array_equal(model.predict_proba([[0], [89]]), [[0, 1, 0], [0, 0, 1]])
    assert model.oob_score_ == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize("n_features", [20, 1200])
def test_a_sparse_table_gives_the_dense_forest(n_features):
    X = sparse.random_array((150, n_features), density=0.05, rng=0, format="csr")
    y, model = np.arange(150) % 3, RandomForestClassifier(3, random_state=0, device="cpu")
    dense = clone(model).fit(X.toarray(), y)
    assert_same_ensemble(dense, model.fit(X, y))
    assert_array_equal(model.predict_proba(X), dense.predict_proba(X.toarray()))


@pytest.mark.parametrize("n_classes", [0, 2, 10])
def test_a_forest_takes_a_third_of_scikit_learns_bytes(n_classes):
    X, y = generated_table(3000, 12, n_classes)
    name = "RandomForest" + ("Classifier" if n_classes else "Regressor")
    ours = globals()[name](4, random_state=0).fit(X, y)
    assert ours.estimators_[0].get_n_leaves() > 100  # which must not make the pickle grow
    theirs = getattr(ensemble, name)(4, random_state=0).fit(X, y)
    assert len(pickle.dumps(ours)) < len(pickle.dumps(theirs)) / 3


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_estimators": 0}, "'n_estimators' parameter"),
        ({"ccp_alpha": "cv"}, "'ccp_alpha' parameter"),
        ({"bootstrap": False, "max_samples": 3}, "cannot be set if"),
        ({"bootstrap": False, "oob_score": True}, "only available if bootstrap"),
        ({"max_samples": 1e12}, "draws, and the limit is"),
    ],
)
def test_bad_settings_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(**parameters).fit([[0], [1]], [0, 1])


def test_balancing_several_outputs_keeps_the_least_share_of_a_leaf():
    X, y = generated_table(600, 12, 0)
    model = RandomForestClassifier(
        3, class_weight="balanced_subsample", min_weight_fraction_leaf=0.1
    )
    for tree in model.fit(X, np.c_[y > 2, y > 2]):
        weights = tree.tree_.weighted_n_node_samples
        assert len(weights) > 1 and weights.min() > 0.0999 * weights[0]


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_32_bit_integers_that_float32_would_merge_are_told_apart(kind):
    numbers = np.arange(40, dtype=np.int32)
    X = pd.DataFrame({"id": 2**30 + numbers, **dict.fromkeys("abcd", numbers * 0)})
    model = kind(1, bootstrap=False, random_state=0).fit(X, numbers % 2)
    assert_array_equal(model.predict(X), numbers % 2)
