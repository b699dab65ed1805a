"""Large nodes: their splits, and what the finished tree says about its rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree

from bench.cases import CASES, make_case
from bench.lockstep import assert_same_tree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.grow.ledger import Ledger
from tests import naive
from tests.test_exact_search import BEST_CASES, assert_every_split_is_best, unhindered_case


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("case", BEST_CASES)
def test_with_a_bin_per_value_every_split_is_the_best(real_device, case):
    model, data = unhindered_case(case, 200, device=real_device, max_depth=4)
    assert_every_split_is_best(model.fit(*data), *data)


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("case", CASES)
def test_each_node_describes_the_rows_that_reach_it(case):
    model, (X, y, weights) = make_case(case, 1500, device="cpu", max_bins=16)
    tree = model.fit(X, y, weights).tree_
    assert_array_equal(model.apply(X), naive.apply(tree, X))
    weights = np.ones(len(X)) if weights is None else weights
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    for number, (node, rows, _) in enumerate(naive.walk(tree, X)):
        assert node == number  # depth first
        assert tree.n_node_samples[node] == len(rows) >= model.min_samples_leaf
        assert_allclose(tree.weighted_n_node_samples[node], weights[rows].sum(), rtol=1e-13)
        assert_allclose(
            tree.impurity[node], naive.impurity(y[rows], weights[rows], model.criterion), atol=1e-12
        )
        targets = y[rows].reshape(len(rows), -1, 1)
        if hasattr(model, "classes_"):
            targets = targets == np.arange(tree.max_n_classes)
        if case != "monotonic":
            assert_allclose(tree.value[node], np.average(targets, 0, weights[rows]), atol=1e-13)
        threshold = tree.threshold[node]
        if tree.children_left[node] != -1 and np.isfinite(threshold) and case != "random":
            values = X[rows, tree.feature[node]].astype(float)
            lower, upper = values[values <= threshold].max(), values[values > threshold].min()
            assert threshold == ((lower + upper) / 2 if upper < np.inf else lower)


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("border", [100.5, 333.5, 901.5])
def test_refining_finds_a_border_inside_a_bin(device, border):
    X = np.random.default_rng(0).permutation(1000)[:, None] * 1.0
    model = DecisionTreeClassifier(device=device, max_bins=8).fit(X, X[:, 0] > border)
    assert (model.tree_.node_count, model.tree_.threshold[0]) == (3, border)


@pytest.mark.usefixtures("histograms_early")
def test_a_node_that_no_bin_edge_can_split_is_binned_again(device):
    y = np.repeat([0, 1, 2], [540, 30, 30])
    X = np.column_stack([y > 0, np.where(y, 50 + y / 10, np.arange(600))])
    tree = DecisionTreeClassifier(device=device, max_bins=4).fit(X, y).tree_
    assert_allclose(tree.threshold, [0.5, -2, 50.15, -2, -2])


def test_a_signal_finer_than_the_bins_is_learned(real_device):
    random = np.random.default_rng(0)
    X = random.random((120_000, 4), np.float32)
    y = np.sin(400 * X[:, 0]) + random.standard_normal(len(X)) / 10
    errors = [
        np.mean((model.fit(X[:90_000], y[:90_000]).predict(X[90_000:]) - y[90_000:]) ** 2)
        for model in (
            DecisionTreeRegressor(device=real_device),
            sklearn_tree.DecisionTreeRegressor(random_state=0),
        )
    ]
    assert errors[0] < 1.02 * errors[1]


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("max_leaf_nodes", [2, 7, 60])
def test_skipping_nodes_that_best_first_cannot_reach_changes_nothing(monkeypatch, max_leaf_nodes):
    model, data = make_case("regression", 3000, device="cpu", max_leaf_nodes=max_leaf_nodes)
    skipping = model.fit(*data).tree_
    monkeypatch.setattr(Ledger, "min_gain", property(lambda _: 0.0, lambda *_: None), raising=False)
    assert_same_tree(model.fit(*data).tree_, skipping)
    assert skipping.n_leaves == max_leaf_nodes


@pytest.mark.usefixtures("histograms_early")
def test_legal_cuts_that_all_lie_inside_one_bin_are_found(device):
    X = np.column_stack([np.arange(1000) % 2, np.arange(1000)])
    model = DecisionTreeClassifier(min_samples_leaf=499, max_bins=15, device=device)
    assert model.fit(X, X[:, 1] > 500).tree_.threshold[0] == 500.5
    X[470:530, 1] = 500  # now that bin has no legal cut, and the other feature has one
    assert model.fit(X, X[:, 1] > 500).tree_.feature.tolist() == [0, -2, -2]
