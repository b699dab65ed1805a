"""ID3, C4.5 and C5.0: the trees that they grow and prune, and how rows go down them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from bench.cases import CLASSIC, make_case
from bench.lockstep import assert_same_classic
from examples import play_tennis
from gputree import C45Classifier, C50Classifier, ID3Classifier, export_text
from gputree.cpu.backend import CpuBackend
from gputree.pruning import raising
from tests import naive_classic as naive

IS_NOMINAL = np.array([False, False, False, True, True, True])


def mixed_table(seed, n_rows=160, n_values=12):
    """Three columns of numbers, and three of 2, 4 and 7 categories."""
    random = np.random.default_rng(seed)
    X = random.integers([n_values] * 3 + [2, 4, 7], size=(n_rows, 6)).astype(float)
    score = (X[:, 0] + X[:, 1] * X[:, 3]) / n_values * 2 + X[:, 4] % 2 + X[:, 5] % 3 / 2
    score += random.standard_normal(n_rows) * 0.7
    y = np.searchsorted(np.quantile(score, [[0.5], [0.3, 0.6], [0.2, 0.5, 0.7]][seed % 3]), score)
    X[random.random(X.shape) < [0, 0.03, 0.15, 0][seed % 4]] = np.nan
    return X, y, random.integers(1, 4, n_rows) * 1.0 if seed % 5 == 0 else None


def assert_is(expected, model, X):
    nodes, tree = list(naive.depth_first(expected)), model.tree_
    assert np.maximum(tree.feature, -1).tolist() == [node.feature for node in nodes]
    is_split = tree.feature >= 0
    assert_array_equal(tree.threshold[is_split], [n.threshold for n in nodes if n.children])
    weights = tree.value[:, 0] * tree.weighted_n_node_samples[:, None]
    assert_allclose(weights, [node.weights for node in nodes], atol=1e-9)
    assert_allclose(model.predict_proba(X), [naive.shares(expected, row) for row in X], atol=1e-9)


CONTINUOUS = dict.fromkeys(
    [
        "check_positive_only_tag_during_fit",
        "check_sample_weight_equivalence_on_dense_data",
        "check_classifiers_one_label_sample_weights",
        "check_class_weight_classifiers",
    ],
    "its columns are continuous",
)


@parametrize_with_checks(
    [ID3Classifier(), C45Classifier(), C45Classifier(rules=True), C50Classifier(trials=3)],
    expected_failed_checks=lambda model: CONTINUOUS if isinstance(model, ID3Classifier) else {},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_play_tennis_gives_the_textbook_gains_and_tree():
    X, y = play_tennis.X, play_tennis.y
    model = ID3Classifier().fit(X, y)
    assert model.tree_.impurity[0] == pytest.approx(0.940, abs=5e-4)
    assert_allclose(model.explain_split(0, X, y).gain, [0.247, 0.029, 0.152, 0.048], atol=5e-4)
    assert export_text(model) == (
        "|--- outlook = 'overcast'\n"
        "|   |--- class: yes\n"
        "|--- outlook = 'rain'\n"
        "|   |--- wind = 'strong'\n"
        "|   |   |--- class: no\n"
        "|   |--- wind = 'weak'\n"
        "|   |   |--- class: yes\n"
        "|--- outlook = 'sunny'\n"
        "|   |--- humidity = 'high'\n"
        "|   |   |--- class: no\n"
        "|   |--- humidity = 'normal'\n"
        "|   |   |--- class: yes\n"
    )
    assert model.tree_.children(0).tolist() == [1, 2, 5]
    assert model.tree_.cut(0) == [["overcast"], ["rain"], ["sunny"]]
    assert_allclose(model.feature_importances_, [0.2624, 0, 0.3688, 0.3688], atol=1e-4)


@pytest.mark.parametrize("gate", [np.logical_and, np.logical_xor])
def test_id3_learns_a_gate(gate):
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert_array_equal(ID3Classifier().fit(X, gate(*X.T)).predict(X), gate(*X.T))


@pytest.mark.parametrize("column", [np.linspace(0, 1, 14), np.arange(64, 78)])
def test_id3_refuses_a_continuous_column_unless_it_is_listed(column):
    X, y = play_tennis.X.assign(degrees=column), play_tennis.y
    with pytest.raises(ValueError, match=r"'degrees' .* continuous.* C45Classifier"):
        ID3Classifier().fit(X, y)
    assert ID3Classifier(categorical_features=["degrees"]).fit(X, y).get_n_leaves() == 14


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("seed", range(4))
def test_id3_is_the_books(seed):
    X, y, weights = mixed_table(seed, n_values=3)
    expected = naive.Learner(X, y, [True] * 6, is_id3=True).grow(
        np.ones(len(y)) if weights is None else weights
    )
    assert_is(expected, ID3Classifier().fit(X, y, weights), mixed_table(2, n_values=3)[0])


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("seed", range(12))
def test_c45_is_the_books(seed):
    """With a bin for every value, histograms must find what the exact search does."""
    (X, y, given), new = mixed_table(seed), mixed_table(102)[0]
    weights = np.ones(len(y)) if given is None else given
    learner, settings = naive.Learner(X, y, IS_NOMINAL), {"categorical_features": IS_NOMINAL}
    grown = learner.grow(weights)
    assert_is(grown, C45Classifier(confidence=None, **settings).fit(X, y, given), new)
    for raises in (False, True):
        model = C45Classifier(subtree_raising=raises, **settings).fit(X, y, given)
        assert_is(learner.prune(learner.refit(grown, weights), weights, raises), model, new)


def test_c45_gives_j48s_tree_of_iris():
    model = C45Classifier().fit(*load_iris(return_X_y=True))
    is_split = model.tree_.feature >= 0
    assert model.tree_.feature[is_split].tolist() == [3, 3, 2, 3]
    assert model.tree_.threshold[is_split].tolist() == [0.6, 1.7, 4.9, 1.5]
    assert model.tree_.n_node_samples[~is_split].tolist() == [50, 48, 3, 3, 46]


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("side", [1, -1])
def test_a_refined_cut_ignores_missing_values_and_leaves_each_side_enough(side):
    x = np.append(np.arange(2000.0), np.full(500, np.nan)) * side
    for n_positive, n_left in ((777, 777), (18, 25)):
        y = np.append(np.arange(2000) < n_positive, np.ones(500, bool))
        model = C45Classifier(max_depth=1, max_bins=31, confidence=None).fit(x[:, None], y)
        assert model.tree_.threshold[0] == (n_left - 1 if side > 0 else -n_left)


def test_a_signal_finer_than_the_bins_is_learned_beside_missing_values(tune):
    tune("grow.grower", EXACT_NODE_ROWS=40)
    random = np.random.default_rng(0)
    X = random.random((40_000, 2))
    y = (X[:, 1] > 0.5) & (np.floor(X[:, 0] * 128) % 2 == 1) & (X[:, 0] < 1 / 16) | (X[:, 1] < 0.2)
    X[random.random(40_000) < 0.05, 1] = np.nan
    is_whole = ~np.isnan(X[:, 1])
    assert C45Classifier(max_bins=15).fit(X, y).score(X[is_whole], y[is_whole]) > 0.999


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("case", CLASSIC)
def test_each_device_and_any_schedule_give_the_same_model(device, case, tune, monkeypatch, cupy):
    model, data = make_case(case, 300, max_bins=15, device="cpu", n_jobs=1)
    model.fit(*data)
    tune("grow.generations", GENERATION_BYTES=20_000)
    tune("cpu.state", MIN_PART_ROWS=50)
    tune("cpu.subtree", BATCH_CELLS=500)
    tune("cpu.backend", HISTOGRAM_BYTES=20_000)
    tune("rules.simplifying", _TASK_LEAVES=3)
    tune("rules.firing", _BLOCK_ROWS=100)
    full_descent = raising.descent_of
    monkeypatch.setattr(
        raising, "descent_of", lambda *given: full_descent(*given[:-1], given[-1] // 16)
    )
    other = clone(model).set_params(device=device, n_jobs=3).fit(*data)
    assert_same_classic(model, other)
    assert model.get_n_leaves() > 2
    if device == "cuda":
        for method in ("predict_proba", "predict", "apply"):
            on_gpu = getattr(other, method)(cupy.asarray(data[0]))
            assert_array_equal(on_gpu.get(), getattr(model, method)(data[0]))


def test_shared_rows_wait_in_bounded_batches(tune, monkeypatch):
    tune("grow.generations", GENERATION_BYTES=70 * 3000)
    sizes, start_on = [], CpuBackend.start_on
    monkeypatch.setattr(
        CpuBackend, "start_on", lambda *given: (sizes.append(len(given[1].rows)), start_on(*given))
    )
    X, y, _ = mixed_table(2, 2000)
    C45Classifier(categorical_features=IS_NOMINAL).fit(X, y)
    assert max(sizes) <= 3000 + 2000 < sum(sizes) / 5


def test_very_heavy_or_light_rows_give_a_sane_tree():
    X, y, _ = mixed_table(2, 300)
    plain, light, heavy = (C45Classifier().fit(X, y, weight) for weight in (1, 2.0**-40, 2.0**40))
    assert_same_classic(plain, light)
    assert plain.get_n_leaves() < heavy.get_n_leaves() < 3000


def test_one_heavy_row_does_not_make_leaves_of_the_others():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[0], X[1] = -3, np.nan
    y, weights = (X > 0).all(axis=1), np.append(1e6, np.ones(999))
    assert C45Classifier().fit(X, y, weights).score(X, y) == 1


def test_a_lone_class_is_certain():
    model = C50Classifier(rules=True).fit([[0], [1]], ["a", "a"])
    assert model.predict_proba([[0]]).tolist() == [[1]]


def test_thousands_of_unlike_categories_are_grouped():
    random = np.random.default_rng(0)
    kinds = random.integers(1500, size=30_000)
    y = (kinds % 2 == 0) ^ (random.random(30_000) < 0.05)
    model = C50Classifier(categorical_features=[0]).fit(
        kinds[:, None], y, 1 + random.random(30_000)
    )
    assert sorted(map(sorted, model.tree_.cut(0))) == [[*range(first, 1500, 2)] for first in (0, 1)]


def test_uneven_costs_do_not_mislead_votes():
    random, costs = np.random.default_rng(0), np.array([[0, 1, 1], [5, 0, 5], [1, 20, 0]])
    X = random.normal(size=(5000, 4))
    y = np.where(random.random(5000) < 0.15, random.integers(3, size=5000), (X[:, :2] > 0).sum(1))
    model = C50Classifier(trials=10, costs=costs).fit(X[:2000], y[:2000])
    assert costs[y[2000:], model.predict(X[2000:])].mean() < 0.85
    X, y = np.arange(18)[:, None] // 6, np.arange(18) // 6
    model = C50Classifier(rules=True, costs=[[0, 1, 20], [1, 0, 1], [20, 1, 0]]).fit(X, y)
    assert model.predict(X)[[0, -1]].tolist() == [0, 2]


def test_a_category_that_a_node_lacks_stays_there_and_a_new_one_spreads():
    X = pd.DataFrame({"kind": list("aabb" * 5 + "cccc" * 5), "size": [0] * 20 + [1] * 20})
    X = X.astype(str)
    model = ID3Classifier().fit(X, list("xxyy" * 5 + "zzzz" * 5))
    rows = pd.DataFrame({"kind": ["new", None, "a"], "size": "0"})
    assert_allclose(model.predict_proba(rows), [[0.25, 0.25, 0.5], [0.25, 0.25, 0.5], [1, 0, 0]])
    assert model.apply(rows).tolist() == [0, 0, 1]
    assert model.decision_path(rows).sum(axis=1).ravel().tolist() in ([1, 1, 2], [[1, 1, 2]])


def test_a_tree_thousands_of_levels_deep_works():
    y = np.arange(5000) // 2 % 2
    X = np.eye(2500, dtype=np.float32)[:1200, :1200].repeat(2, axis=0)
    model = C45Classifier(confidence=0.5).fit(X[:, ::2], y[:2400] ^ 1, sample_weight=50)
    assert model.get_depth() == 600
    assert pickle.loads(pickle.dumps(model)).score(X[:, ::2], y[:2400] ^ 1) == 1
    assert_allclose(model.predict_proba(np.full((1, 600), np.nan)), [[0.5, 0.5]])
    assert export_text(model, max_depth=None).count("class") == 601


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_c50_groups_the_categories_that_are_alike(n_classes):
    random = np.random.default_rng(0)
    kinds = random.integers(30, size=3000)
    y = np.where(random.random(3000) < 0.9, kinds, random.integers(30, size=3000)) % n_classes
    X = pd.DataFrame({"kind": kinds, "id": random.integers(1000, size=3000)}).astype("category")
    groups = [list(range(first, 30, n_classes)) for first in range(n_classes)]
    assert C50Classifier(global_pruning=False).fit(X, y).tree_.cut(0) == groups
    assert C50Classifier().fit(X, y).get_n_leaves() == n_classes
    assert len(C50Classifier(subsets=False).fit(X[["kind"]], y).tree_.cut(0)) == 30


def test_global_pruning_gives_up_few_errors():
    X, y, _ = mixed_table(3, 900)
    local, whole = (C50Classifier(global_pruning=flag).fit(X, y) for flag in (False, True))
    before, after = ((model.predict(X) != y).sum() for model in (local, whole))
    assert whole.get_n_leaves() < local.get_n_leaves()
    assert before < after <= before + 0.75 * np.sqrt(before * (1 - before / 900))


@pytest.mark.parametrize("rules", [False, True])
def test_boosting_beats_one_trial_and_stops_at_a_perfect_one(rules):
    random = np.random.default_rng(0)
    X = random.standard_normal((3000, 6))
    y = X.sum(axis=1) > 0
    one, ten = (C50Classifier(trials=n, rules=rules).fit(X[:800], y[:800]) for n in (1, 10))
    assert ten.score(X[800:], y[800:]) > one.score(X[800:], y[800:]) + 0.04
    assert len(ten.trees_) == 10
    assert max(tree.n_leaves for tree in ten.trees_) == ten.get_n_leaves() == one.get_n_leaves()
    assert len(C50Classifier(trials=10, rules=rules).fit(X, X[:, 0] > 0).trees_) == 1


def test_winnowing_drops_noise_and_keeps_the_signal():
    random = np.random.default_rng(0)
    X = random.standard_normal((600, 30))
    y = (X[:, 0] + X[:, 1] > 0) ^ (random.random(600) < 0.1)
    model = C50Classifier(winnow=True).fit(X, y)
    assert not model.is_winnowed_[:2].any() and model.is_winnowed_.sum() > 20
    assert not model.feature_importances_[model.is_winnowed_].any()
    assert C50Classifier().fit(X, y).feature_importances_[model.is_winnowed_].any()


@pytest.mark.parametrize("settings", [{}, {"rules": True}, {"trials": 3}], ids=str)
@pytest.mark.parametrize("seed", [3, 7])
def test_costs_lower_the_cost(seed, settings):
    (X, y, _), (new, truth, _) = mixed_table(seed, 900), mixed_table(seed + 12, 3000)
    costs = 1 - np.eye(y.max() + 1)
    costs[-1, :-1] = 8
    plain, wary = (C50Classifier(costs=own, **settings).fit(X, y) for own in (None, costs))
    assert costs[truth, wary.predict(new)].mean() < 0.8 * costs[truth, plain.predict(new)].mean()
    assert np.allclose(wary.tree_.value[0], plain.tree_.value[0]) == (not settings)
    backwards = pd.DataFrame(costs).iloc[::-1, ::-1]
    assert_same_classic(wary, C50Classifier(costs=backwards, **settings).fit(X, y))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"costs": [[0, 1], [1, 0], [1, 1]]}, "each of the 2 classes"),
        ({"costs": [[0, -1], [1, 0]]}, "not negative"),
        ({"costs": [[1, 1], [1, 0]]}, "zeros on the diagonal"),
        ({"costs": [[0, 0], [1, 0]]}, "class no costs"),
        ({"confidence": 25}, "'confidence' parameter"),
        ({"min_cases": 0}, "'min_cases' parameter"),
        ({"trials": 0}, "'trials' parameter"),
        ({"rules": "yes"}, "'rules' parameter"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        C50Classifier(**settings).fit(play_tennis.X, play_tennis.y)


def test_text_shows_weights_and_names_and_is_cut_to_a_depth():
    model = C45Classifier().fit(*load_iris(return_X_y=True))
    options = {"feature_names": list("abcd"), "class_names": list("xyz"), "show_weights": True}
    assert export_text(model, max_depth=0, decimals=1, spacing=1, **options) == (
        "|- d <= 0.6\n| |- weights: [50.0, 0.0, 0.0] class: x\n"
        "|- d >  0.6\n| |- truncated branch of depth 4\n"
    )


def test_models_pickled_in_format_3_open():
    id3, c45, c50 = pickle.loads((Path(__file__).parent / "classic_format_3.pickle").read_bytes())
    X, y = play_tennis.X, play_tennis.y
    assert id3.score(X, y) == c45.score(X, y) == 1
    assert c45.rules_[0].conditions == ("outlook = 'sunny'", "humidity = 'high'")
    assert_allclose(
        c50.predict_proba(X[:1].assign(outlook=None)), [[0.524001, 0.475999]], atol=1e-6
    )
