import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from bench.cases import awkward_table, make_case
from bench.lockstep import assert_same_tree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor

UNWEIGHTED = ["two classes", "five classes", "regression"]


def assert_same_splits(expected, actual):
    for name in ("feature", "threshold", "missing_go_to_left"):
        assert_array_equal(getattr(expected.tree_, name), getattr(actual.tree_, name))


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-9), (1e8, 1), (-1e300, 2e300)])
def test_rescaling_the_targets_keeps_the_splits(device, offset, scale):
    X, y = awkward_table(150)
    expected = DecisionTreeRegressor(device="cpu").fit(X, y > 0)
    assert_same_splits(
        expected, DecisionTreeRegressor(device=device).fit(X, offset + scale * (y > 0))
    )


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("outlier", [1e20, -1e20])
def test_one_huge_target_does_not_hide_the_others(device, outlier):
    X = np.arange(200.0)[:, None]
    y = np.append(outlier, X[1:, 0] > 120)
    model = DecisionTreeRegressor(device=device).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.get_n_leaves() == 3


@pytest.mark.usefixtures("either_search")
def test_one_huge_weight_does_not_hide_the_others(device):
    X = np.repeat([0.0, 1, 2], [1, 100, 100])[:, None]
    y = np.append(2, np.tile([0, 1], 100))
    weights = np.concatenate([[1e30], np.tile([1, 3], 50), np.tile([9, 1], 50)])
    model = DecisionTreeClassifier(device=device).fit(X, y, weights)
    assert_allclose(model.predict_proba([[1], [2]]), [[0.25, 0.75, 0], [0.9, 0.1, 0]])


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("case", UNWEIGHTED)
def test_rows_of_weight_zero_change_nothing(device, case):
    model, (X, y, _) = make_case(case, 200, max_bins=15, device=device)
    weights = np.arange(200) % 3 * 0.5
    expected = model.fit(X[weights > 0], y[weights > 0], weights[weights > 0]).tree_
    X[weights == 0], y[weights == 0] = 1e9, y.max()
    assert_same_tree(expected, model.fit(X, y, weights).tree_)


def test_a_class_with_no_weight_keeps_its_column(device):
    model = DecisionTreeClassifier(device=device).fit([[0], [1], [2]], list("abc"), [1, 0, 1])
    assert model.predict_proba([[0], [2]]).tolist() == [[1, 0, 0], [0, 0, 1]]
    assert model.tree_.threshold[0] == 1


@pytest.mark.parametrize("case", UNWEIGHTED)
@pytest.mark.parametrize("seed", range(3))
def test_integer_weights_equal_repeated_rows(device, case, seed):
    model, (X, y, _) = make_case(case, 120, seed, min_samples_leaf=1, device=device)
    counts = np.random.default_rng(seed).integers(0, 5, len(X))
    repeated = make_case(case, 2, min_samples_leaf=1)[0].fit(
        X.repeat(counts, axis=0), y.repeat(counts)
    )
    assert_same_splits(repeated, model.fit(X, y, counts))
    assert_allclose(repeated.tree_.value, model.tree_.value, rtol=1e-14)


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("case", ["two classes, entropy, weights", "regression, weights"])
@pytest.mark.parametrize("factor", [2.0**40, 2.0**-40])
def test_scaling_every_weight_keeps_the_splits(device, case, factor):
    model, (X, y, weights) = make_case(case, 150, device=device)
    expected = make_case(case, 2)[0].fit(X, y, weights)
    assert_same_splits(expected, model.fit(X, y, weights * factor))


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("factor", [2.0**600, 2.0**-600])
def test_targets_whose_squares_overflow_or_vanish(device, factor):
    model, (X, y, _) = make_case("regression", 300, max_leaf_nodes=8, max_bins=8, device=device)
    expected = clone(model).fit(X, y)
    assert_same_splits(expected, model.fit(X, y * factor))
    assert_allclose(model.feature_importances_, expected.feature_importances_)


def test_leaf_means_match_float64_in_millions_of_rows(real_device):
    y = 1e3 + np.random.default_rng(0).standard_normal(3_000_000)
    X = (np.arange(len(y)) % 2).astype(np.float32)[:, None]
    model = DecisionTreeRegressor(device=real_device).fit(X, y)
    assert_allclose(model.predict([[0], [1]]), [y[::2].mean(), y[1::2].mean()], rtol=1e-15)


@pytest.mark.parametrize(
    "labels",
    [[7, 7], ["b", "a"], [True, False], [-3.0, 5.0], [2**62, -(2**62)], [2**62, 2**62 + 1]]
    + [np.array(pair, kind) for pair, kind in [(["b", "a"], object), ([-128, 127], np.int8)]],
    ids=str,
)
def test_predict_returns_the_labels_own_type(device, labels):
    predicted = DecisionTreeClassifier(device=device).fit([[0], [1]], labels).predict([[0], [1]])
    assert_array_equal(predicted, np.asarray(labels), strict=True)


def test_a_thousand_classes(real_device):
    X = np.random.default_rng(0).random((20_000, 3))
    y = (X * 10).astype(int) @ [100, 10, 1]
    model = DecisionTreeClassifier(device=real_device).fit(X, y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, np.nan, np.nan], None, "y contains NaN at row 1"),
        ([0, 1, np.inf], None, "y contains inf at row 2"),
        (np.array([0, None, 1]), None, "y contains (None|NaN) at row 1"),
        (pd.Series(["1", "0", pd.NA], dtype="string"), None, "y contains <NA> at row 2"),
        (np.array([1, "NaT", 2], "m8[s]"), None, "y contains None at row 1"),
        ([0, 1], None, "each of the 3 rows"),
        ([[[0, 1]]] * 3, None, r"y should be a 1d or 2d array.*\(3, 1, 2\)"),
        ([[0, 1], [1, 1], [0, np.nan]], None, "y contains NaN at row 2"),
        ([0, 1, 1], [1, np.inf, 1], "sample_weight contains inf at row 1"),
        ([0, 1, 1], [1, 1, -2], "sample_weight contains -2.0 at row 2"),
        ([0, 1, 1], [1e308] * 3, "sample_weight is so large"),
        ([0, 1, 1], [0, 0, 0], "sample_weight is zero in every row"),
    ],
)
def test_bad_targets_and_weights_are_named(kind, y, weights, message):
    with pytest.raises(ValueError, match=message):
        kind().fit([[0], [1], [2]], y, weights)


@pytest.mark.parametrize("y", [[1e-200, 1e200], [[1, 1e-310], [1, 2e-310]]], ids=str)
def test_poisson_targets_of_any_range_fit(y):
    model = DecisionTreeRegressor(criterion="poisson").fit([[0], [1]], y)
    assert model.predict([[0], [1]]).tolist() == y
