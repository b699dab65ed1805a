import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bench.cases import make_case
from gputree import DecisionTreeClassifier, DecisionTreeRegressor


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_parity_is_learned_though_the_first_split_gains_nothing(device, criterion):
    X = np.array(list(itertools.product([0, 1], repeat=4)) * 8)
    y = X.sum(axis=1) % 2
    assert_array_equal(
        DecisionTreeClassifier(criterion=criterion, device=device).fit(X, y).predict(X), y
    )


@pytest.mark.usefixtures("either_search")
def test_features_are_drawn_until_one_can_split(device):
    X = np.zeros((90, 40))
    X[:, 17] = y = np.arange(90) % 5
    model = DecisionTreeRegressor(max_features=1, random_state=0, device=device).fit(X, y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize(("n_features", "max_features"), [(2, 1), (5, 1), (7, 3)])
def test_every_feature_is_drawn_equally_often(n_features, max_features):
    X = np.repeat([[0.0], [1.0]], n_features, axis=1)  # duplicates: the first drawn wins
    seeds = range(200 * n_features)
    models = (DecisionTreeRegressor(max_features=max_features, random_state=s) for s in seeds)
    counts = np.bincount([model.fit(X, [0, 1]).tree_.feature[0] for model in models])
    assert len(counts) == n_features
    assert np.abs(counts - 200).max() < 50


@pytest.mark.parametrize(
    ("setting", "count"), [(3, 3), (0.5, 8), ("sqrt", 4), ("log2", 4), (None, 17)]
)
def test_max_features_is_how_many_a_node_examines(setting, count):
    y = np.arange(8) // 4
    X = np.column_stack([y, *[np.arange(8) % 2] * 16])  # only the first is of use
    models = [
        DecisionTreeClassifier(max_depth=1, max_features=setting, random_state=s).fit(X, y)
        for s in range(500)
    ]
    assert models[0].max_features_ == count
    assert np.mean([m.tree_.feature[0] == 0 for m in models]) == pytest.approx(count / 17, abs=0.06)


def test_the_seed_decides_the_draws():
    model, data = make_case("two classes", 300, max_features=2)
    first, again, other = (
        model.set_params(random_state=s).fit(*data).tree_.feature.tolist() for s in (1, 1, 2)
    )
    assert first == again != other


def test_a_tree_two_thousand_levels_deep(real_device):
    X, y = np.arange(2001.0)[:, None], np.arange(2001) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier(device=real_device).fit(X, y)))
    assert model.get_depth() == 2000
    assert_array_equal(model.predict(X), y)
    assert model.decision_path(X).sum(axis=1).max() == 2001
    assert model.pruned_on(X, y).get_depth() == model.with_merged_leaves().get_depth() == 2000
    alphas = model.cost_complexity_pruning_path(X, y).ccp_alphas
    assert model.set_params(ccp_alpha=alphas[-1]).fit(X, y).get_depth() == 0


def test_a_decrease_equal_to_the_limit_is_enough(device):
    model = DecisionTreeRegressor(min_impurity_decrease=1.0, device=device)
    assert model.fit([[0], [0], [1], [1]], [9, 4, 7, 2]).get_n_leaves() == 2
