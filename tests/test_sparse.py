"""Sparse tables give the tree of the same values in a dense one."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from bench.cases import CASES, make_case
from bench.lockstep import assert_same_tree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor


def sparse_case(case, n_rows, **settings):
    model, (X, y, weights) = make_case(case, n_rows, categorical_features=None, **settings)
    X[np.random.default_rng(0).random(X.shape) < 0.5] = 0
    return model, X, y, weights


@pytest.mark.usefixtures("either_search")
def test_a_narrow_table_takes_the_dense_path(device):
    model, X, y, weights = sparse_case("five classes, entropy, weights", 300, device=device)
    expected = model.fit(X, y, weights).tree_
    assert_same_tree(expected, model.fit(sparse.csc_matrix(X), y, weights).tree_)
    assert_array_equal(model.apply(sparse.coo_array(X)), model.apply(X))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shared_items", [100, 10**6])
def test_presorted_search_finds_the_dense_tree(case, shared_items, tune):
    model, X, y, weights = sparse_case(case, 400, device="cpu", n_jobs=3)
    expected = model.fit(X, y, weights).tree_
    tune("training", WIDE_FEATURES=0, WIDE_CELLS_PER_VALUE=0)
    tune("cpu.presorted.backend", SHARED_ITEMS=shared_items)
    assert_same_tree(expected, model.fit(sparse.csr_array(X), y, weights).tree_)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_wide_table_gives_the_dense_tree(n_classes):
    random = np.random.default_rng(0)
    X, y = sparse.random_array((500, 1500), density=0.01, rng=random), random.random(500)
    model = DecisionTreeClassifier() if n_classes else DecisionTreeRegressor()
    y = (y * n_classes).astype(int) if n_classes else y
    assert_same_tree(model.fit(X.toarray(), y).tree_, model.fit(X, y).tree_)


def test_a_small_narrow_table_gives_one_tree_by_either_devices_way():
    random = np.random.default_rng(0)
    X = sparse.random_array((300, 12), density=0.09, rng=random)
    y, weights = random.random((300, 2)), 10.0 ** random.uniform(-20, 20, 300)
    on_cpu, on_gpu = (DecisionTreeRegressor(device=d).fit(X, y, weights) for d in ("cpu", "cuda"))
    assert_same_tree(on_cpu.tree_, on_gpu.tree_)


@pytest.mark.parametrize("settings", [{}, {"splitter": "random"}, {"max_features": 2}], ids=str)
def test_absolute_error_counts_the_zeros(settings):
    model, X, y, weights = sparse_case(
        "regression, weights", 300, criterion="absolute_error", **settings
    )
    assert_same_tree(
        model.fit(X, y, weights).tree_, model.fit(sparse.csr_array(X), y, weights).tree_
    )


def test_unsorted_repeated_and_stored_zeros_mean_their_sum_and_stay_as_given(tune):
    parts = [2.0, 1.0, 1.0, 0.0, 3.0], [1, 0, 1, 0, 1], [0, 3, 4, 5]
    X = sparse.csr_array(tuple(map(np.array, parts)), (3, 2))
    for wide_features in (1000, 0):
        tune("training", WIDE_FEATURES=wide_features, WIDE_CELLS_PER_VALUE=0)
        model = DecisionTreeClassifier().fit(X, [0, 1, 2])
        assert (
            model.predict(X).tolist()
            == model.predict([[1, 3], [0, 0], [0, 3]]).tolist()
            == [0, 1, 2]
        )
    assert (X.data.tolist(), X.indices.tolist()) == parts[:2]


def test_damaged_indices_are_refused():
    X = sparse.csr_array(np.eye(3))
    model = DecisionTreeClassifier().fit(X, [0, 1, 2])
    X.indices[1] = 99
    for call in (lambda: model.predict(X), lambda: model.fit(X, [0, 1, 2])):
        with pytest.raises(ValueError, match="indices"):
            call()


def test_a_wide_table_takes_memory_only_for_its_values():
    random = np.random.default_rng(0)
    X = sparse.random_array((6000, 200_000), density=1e-4, format="csr", rng=random)
    y = X[:, :3000].sum(axis=1) > 0
    model = DecisionTreeClassifier().fit(X[:99], y[:99])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert_array_equal(model.predict(X), y)


def test_what_only_the_cpu_trains_is_refused_on_cuda(cupy):
    with pytest.raises(ValueError, match=r"2,000 columns.* only on the CPU"):
        DecisionTreeClassifier(device="cuda").fit(sparse.eye_array(2, 2000), [0, 1])
    model, X = DecisionTreeRegressor(criterion="absolute_error"), cupy.asarray(np.eye(2))
    assert model.fit(X, [0, 1]).device_ == "cpu"
    with pytest.raises(ValueError, match=r"absolute_error.* only on the CPU"):
        model.set_params(device="cuda").fit(X, [0, 1])
