"""The scikit-learn interface."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.tree import export_graphviz
from sklearn.utils.estimator_checks import parametrize_with_checks

from bench.cases import make_case
from bench.lockstep import assert_same_tree
from gputree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from tests import naive


@parametrize_with_checks(
    [DecisionTreeClassifier(), DecisionTreeRegressor(), ExtraTreeClassifier(), ExtraTreeRegressor()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("criterion", "squared_error"), ("max_depth", 0), ("max_depth", 2.5)],
        *[("min_samples_split", 1), ("min_samples_leaf", 1.0), ("max_features", "auto")],
        *[("max_features", 0), ("max_leaf_nodes", 1), ("min_impurity_decrease", -1)],
        *[("random_state", "a"), ("device", "gpu"), ("max_bins", 3), ("n_jobs", 0)],
        *[("splitter", "a"), ("min_weight_fraction_leaf", 0.6), ("class_weight", "a")],
        *[("ccp_alpha", -1), ("ccp_alpha", "a"), ("ccp_cost", "a"), ("ccp_cv", 1), ("ties", "a")],
        *[("monotonic_cst", 1), ("categorical_features", "a"), ("category_penalty", -1)],
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter .* Got {value!r}"):
        DecisionTreeClassifier(**{name: value}).fit([[0], [1]], [0, 1])


def test_columns_are_checked_by_name():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = DecisionTreeClassifier().fit(X, y)
    assert_array_equal(model.predict(X), y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])
    assert not hasattr(model.fit(X.to_numpy(), y), "feature_names_in_")


def test_a_frame_of_mixed_types_keeps_its_precision():
    days = pd.array([20240101, 20240102, None], "Int64")
    X = pd.DataFrame({"day": days, "flag": [True] * 3, "small": np.float32([1, 1, 1])})
    assert DecisionTreeClassifier().fit(X, [0, 1, 2]).predict(X).tolist() == [0, 1, 2]


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = DecisionTreeClassifier()
    with pytest.raises(ValueError, match="continuous"):
        model.fit([[0], [1]], [0.5, 1])
    with pytest.raises(NotFittedError):
        model.predict([[0]])
    model.fit([[0, 0], [0, 1]], [0, 1])
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[0], [1]], [0, np.nan])
    assert model.predict([[0, 1]]).tolist() == [1]
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(np.zeros((1, 1)))


def test_fit_writes_to_none_of_its_arguments(device):
    model, data = make_case("regression, weights", 100, device=device)
    copies = [array.copy() for array in data]
    model.fit(*data)
    for array, copy in zip(data, copies, strict=True):
        assert_array_equal(array, copy)


def test_a_pickle_holds_the_whole_tree_and_nothing_of_the_device(device):
    model, data = make_case("five classes", 100, device=device)
    stored = pickle.dumps(model.fit(*data))
    assert b"cupy" not in stored and b"kernels" not in stored
    assert_same_tree(model.tree_, pickle.loads(stored).tree_)
    assert_array_equal(pickle.loads(stored).predict_proba(data[0]), model.predict_proba(data[0]))


def test_models_pickled_in_format_1_open():
    classifier, regressor = pickle.loads((Path(__file__).parent / "format_1.pickle").read_bytes())
    X = [[0], [1], [2], [np.nan]]
    assert classifier.predict(X).tolist() == ["a", "b", "c", "a"]
    assert regressor.predict(X).tolist() == [1.5, 2.5, 9, 1.5]
    assert regressor.tree_.weighted_n_node_samples.tolist() == [10, 7, 5, 2, 3]
    assert classifier.get_params() == {
        **DecisionTreeClassifier().get_params(),
        "device": classifier.device,
    }
    assert classifier.decision_path(X).shape == (4, 5)


def test_models_pickled_in_format_2_open():
    model = pickle.loads((Path(__file__).parent / "format_2.pickle").read_bytes())
    X = pd.DataFrame({"kind": ["b", "a", "c", "c", None], "id": 2**60 + np.array([0, 0, 0, 1, 1])})
    assert model.predict(X).tolist() == [[9, 0], [1, 0], [1, 0], [1, 1], [1, 1]]
    assert (model.tree_.cut(0).tolist(), model.tree_.cut(2)) == (["b"], 2**60)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("gputree.tree.FORMAT", 99)
        stored = pickle.dumps(DecisionTreeRegressor().fit([[0]], [0]))
    with pytest.raises(ValueError, match="newer gputree"):
        pickle.loads(stored)


def test_threads_predict_what_a_plain_walk_does(tune):
    tune("cpu.predict", TASK_ROWS=300)
    model, (X, y, _) = make_case("five classes", 2000, n_jobs=3)
    leaves = naive.apply(model.fit(X[:1000], y[:1000]).tree_, X)
    shares = model.tree_.value[leaves, 0]
    assert_array_equal(model.apply(X), leaves)
    assert_array_equal(model.predict_proba(X), shares)
    assert_allclose(np.exp(model.predict_log_proba(X)), shares)
    assert_array_equal(model.predict(X), shares.argmax(axis=1))


def test_the_trees_arrays_cannot_be_changed():
    tree = DecisionTreeRegressor().fit([[0], [1]], [0, 1]).tree_
    for array in (tree.feature, tree.children_left, tree.children_right, tree.value):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 9


def test_scikit_learn_can_draw_the_tree():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    assert "x[0] <= 0.5" in export_graphviz(model)
