"""Feature values that other tree libraries get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bench.cases import make_case
from bench.lockstep import assert_same_tree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor

HUGE = 1.7e308
COLUMNS = {  # neighbouring values get different labels
    "dates as integers": np.arange(20240101, 20240132),
    "1e-9 apart": 1 + 1e-9 * np.arange(6),
    "adjacent doubles": 1 + np.finfo(float).eps * np.arange(6),
    "adjacent negative doubles": -1 - np.finfo(float).eps * np.arange(6)[::-1],
    "subnormal": 5e-324 * np.arange(-3, 4),
    "huge": np.array([-HUGE, -1.6e308, 1.6e308, HUGE]),
    "huge, far apart": np.array([-HUGE, HUGE]),
    "infinite": np.array([-np.inf, -1, 1, np.inf, np.nan]),
    "only infinite": np.array([-np.inf, np.inf, np.nan]),
}


def fitted(X, y, device, **parameters):
    model = DecisionTreeClassifier(device=device, **parameters).fit(X, y)
    assert_array_equal(model.predict(X), y)
    return model


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("name", COLUMNS)
def test_neighbouring_values_are_told_apart(device, name):
    values = COLUMNS[name]
    order = np.random.default_rng(0).permutation(200) % len(values)
    tree = fitted(values[order, None], order % 2, device, max_bins=4).tree_
    if np.isfinite(values).all():
        thresholds = np.sort(tree.threshold[tree.feature >= 0])
        assert np.all((values[:-1] <= thresholds) & (thresholds < values[1:]))


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("other", [-1, 1])
def test_one_value_is_split_off_from_many_equal_ones(device, other):
    X = np.append(np.zeros(171), other)[:, None]
    assert fitted(X, X[:, 0] != 0, device).tree_.threshold.tolist() == [other / 2, -2, -2]


@pytest.mark.usefixtures("either_search")
def test_the_two_zeros_are_one_value(device):
    X = np.tile([0.0, -0.0], 50)[:, None]
    assert DecisionTreeClassifier(device=device).fit(X, np.signbit(X[:, 0])).get_n_leaves() == 1


def test_a_few_values_among_many_zeros(real_device):
    X = np.append(np.zeros(99_700), np.arange(1, 301))[:, None]
    assert fitted(X, X[:, 0] > 150, real_device).tree_.threshold[0] == 150.5


def test_three_outliers_in_a_million(real_device):
    X = np.append(np.random.default_rng(0).random(1_000_000), [1e6] * 3)[:, None]
    assert fitted(X, X[:, 0] > 1, real_device).get_n_leaves() == 2


@pytest.mark.parametrize("seed", range(3))
def test_rare_values_that_the_sample_misses_are_found(real_device, seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 2, (400_000, 3)).astype(np.float32)
    rare = random.choice(len(X), 6, replace=False)
    X[rare, np.arange(6) % 3] = [0.5, 0.25, 0.75, -1, 2, 0.1]
    fitted(X, np.isin(np.arange(len(X)), rare), real_device)


@pytest.mark.parametrize("case", ["two classes", "five classes", "regression"])
def test_an_unlimited_tree_fits_a_large_table(real_device, case):
    unlimited = {"min_samples_leaf": 1, "max_leaf_nodes": None}
    model, (X, y, _) = make_case(case, 200_000, device=real_device, **unlimited)
    assert_array_equal(model.fit(X, y).predict(X), y)


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("heavy_side", [0, 1])
def test_a_missing_value_first_seen_at_predict_follows_the_weight(device, heavy_side):
    X = np.arange(100.0)[:, None]
    y = X[:, 0] >= (80 if heavy_side else 20)  # the heavy side has the fewer rows
    model = DecisionTreeClassifier(device=device).fit(X, y, np.where(y == heavy_side, 10, 1))
    assert model.predict([[np.nan]]).tolist() == [heavy_side]


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("label", [0, 1, 2])
def test_missing_values_get_a_learned_direction(device, label):
    X = np.append(np.arange(60.0), [np.nan] * 9)[:, None]
    y = np.repeat([0, 1, label], [20, 40, 9])
    assert fitted(X, y, device).get_n_leaves() == len(set(y))


@pytest.mark.usefixtures("either_search")
def test_constant_and_all_missing_columns_are_never_split_on(device):
    X = np.column_stack([np.full(99, np.nan), np.ones(99), np.arange(99) % 3])
    y = np.random.default_rng(0).random(99)
    tree = DecisionTreeRegressor(device=device).fit(X, y).tree_
    assert sorted(tree.feature) == [-2, -2, -2, 2, 2]


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8])
def test_layout_and_dtype_change_nothing(device, dtype):
    X = np.random.default_rng(0).integers(0, 50, (120, 3)).astype(dtype)
    y = X.sum(axis=1) > 70
    expected = DecisionTreeClassifier(device="cpu").fit(X.tolist(), y).tree_
    strided = np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3]
    for table in (np.asfortranarray(X), strided, X[::-1].copy()[::-1]):
        table.setflags(write=False)
        assert_same_tree(expected, fitted(table, y, device).tree_)


def test_offsets_past_two_billion_cells(tmp_path):
    # A sparse file: only the pages that hold the four columns exist.
    cells = np.memmap(tmp_path / "cells", np.float32, "w+", shape=(4, 2**30))
    X = cells[:, :6000].T
    X[:] = np.random.default_rng(0).random(X.shape)
    assert fitted(X, X[:, 3] > 0.5, "cpu").tree_.feature.tolist() == [3, -2, -2]
