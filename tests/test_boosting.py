"""Boosting. Where every value has a bin of its own, scikit-learn's model is the oracle."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, metrics
from sklearn.base import clone

import gputree
from bench.cases import BOOSTING, make_case
from bench.lockstep import assert_same_ensemble
from gputree import HistGradientBoostingClassifier as Classifier
from gputree import HistGradientBoostingRegressor as Regressor
from gputree.cpu.boost import backend
from gputree.generated import generated_table


def coarse_table(n_rows=3000, seed=0):
    random = np.random.default_rng(seed)
    X = random.integers(40, size=(n_rows, 5)).astype(float)
    effects = np.random.default_rng(0).standard_normal(40)
    y = np.sin(X[:, 0] / 5) + X[:, 1] * X[:, 2] / 600 + effects[X[:, 4].astype(int)] / 2
    X[(y > 1) & (random.random(n_rows) < 0.2), 1] = np.nan
    X[random.random(n_rows) < 0.1, 4] = np.nan
    return X, y + random.standard_normal(n_rows) / 2


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (0, {}),
        (0, {"loss": "poisson", "l2_regularization": 30.0}),
        (0, {"loss": "gamma", "max_depth": 3, "max_leaf_nodes": None}),
        (0, {"monotonic_cst": [1, 1, -1, 0, 0], "learning_rate": 0.5}),
        (0, {"interaction_cst": [[0, 1], [1, 2]], "min_samples_leaf": 70}),
        (0, {"interaction_cst": "pairwise", "max_depth": 5}),
        (0, {"interaction_cst": "no_interactions"}),
        (0, {"categorical_features": [4]}),
        (2, {"early_stopping": True, "validation_fraction": None}),
        (4, {"early_stopping": True, "validation_fraction": None}),
    ],
)
def test_the_model_is_scikit_learns(n_classes, parameters, is_weighted):
    X, y = coarse_table()
    y = np.digitize(y, np.arange(1, n_classes) / 2) if n_classes else np.exp(y / 2)
    weights = (
        np.random.default_rng(1).uniform(0.5, 1.5, len(y)) if is_weighted or n_classes else None
    )
    name = "HistGradientBoosting" + ("Classifier" if n_classes else "Regressor")
    ours, theirs = (
        getattr(library, name)(max_iter=8, **parameters).fit(X, y, weights)
        for library in (gputree, ensemble)
    )
    method = "predict_proba" if n_classes else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, 1e-6)
    assert (ours.n_iter_, ours.n_trees_per_iteration_) == (8, theirs.n_trees_per_iteration_)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_a_pinball_leaf_is_a_quantile_of_its_rows(quantile, is_weighted):
    random = np.random.default_rng(0)
    X, weights = np.arange(600)[:, None] % 3, random.integers(4, size=600) if is_weighted else None
    y = X[:, 0] + 3 * random.standard_normal(600)
    loss = "absolute_error" if quantile == 0.5 else "quantile"
    model = Regressor(loss, quantile=None if quantile == 0.5 else quantile)
    model.set_params(max_iter=1, learning_rate=1.0).fit(X, y, weights)
    groups = [y[group::3].repeat(weights[group::3] if is_weighted else 1) for group in range(3)]
    expected = [np.quantile(own, quantile, method="averaged_inverted_cdf") for own in groups]
    assert_allclose(model.predict(X[:3]), expected)


@pytest.mark.parametrize("case", BOOSTING)
@pytest.mark.parametrize("histogram_bytes", [1, 1 << 20])
def test_each_device_and_any_team_give_the_same_model(device, case, histogram_bytes, tune, request):
    model, data = make_case(case, 500, max_bins=31, device="cpu", n_jobs=1)
    model.fit(*data)
    request.getfixturevalue("teams")
    tune("cpu.boost.backend", HISTOGRAM_BYTES=histogram_bytes)
    tune("kernels.boost.backend", HISTOGRAM_BYTES=histogram_bytes)
    tune("kernels.boost.rows", THREAD_ROWS=3)
    tune("kernels.histogram", MIN_PART_ROWS=200)
    other = clone(model).set_params(device=device, n_jobs=3).fit(*data)
    assert other.device_ == device
    assert_same_ensemble(model, other)


@pytest.mark.parametrize("case", BOOSTING)
@pytest.mark.parametrize(
    ("module", "thresholds"),
    [
        ("backend", {"ROWS_PER_FEATURE": 0}),
        ("backend", {"ROWS_PER_FEATURE": 10**6, "_FEWEST_OWN": 1}),
        ("unusual", {"CODE_COST": 0, "ROW_COST": 0}),
    ],
    ids=["by rows", "by features", "unusual codes"],
)
def test_every_way_to_count_gives_the_same_model(case, module, thresholds, tune, request):
    model, data = make_case(case, 500, max_bins=31, device="cpu", n_jobs=1)
    model.fit(*data)
    request.getfixturevalue("teams")
    tune(f"cpu.boost.{module}", **thresholds)
    assert_same_ensemble(model, clone(model).set_params(n_jobs=3).fit(*data))


def test_a_tall_table_of_rare_values_gives_the_model_of_its_whole_rows(tune):
    X, y = generated_table(70_000, 40)  # more rows than a tile can count
    X[:, ::2][X[:, ::2] < 1], X[:, 1::2][X[:, 1::2] < 1] = 0, np.nan
    model = Classifier(max_iter=2, random_state=0, device="cpu").fit(X, y)
    tune("cpu.boost.unusual", ROW_COST=10**6)
    assert_same_ensemble(model, clone(model).fit(X, y))


def test_a_large_wide_table_gives_the_same_model_on_any_threads(real_device):
    X, y = generated_table(150_000, 40, 3)  # more rows than a tile can count, in two groups
    model = Classifier(max_iter=2, random_state=0, device="cpu", n_jobs=1).fit(X, y)
    assert_same_ensemble(model, clone(model).set_params(device=real_device, n_jobs=5).fit(X, y))
    assert -model.train_score_[-1] == pytest.approx(
        metrics.log_loss(y, model.predict_proba(X)), 0.01
    )


@pytest.mark.parametrize("case", BOOSTING)
def test_every_way_to_predict_agrees_with_training(case, cupy):
    model, (X, y, weights) = make_case(case, 3000, max_iter=6, validation_fraction=None)
    model.set_params(device="cpu").fit(X, y, weights)
    method = "decision_function" if hasattr(model, "classes_") else "predict"
    predict, stages = getattr(model, method), list(getattr(model, f"staged_{method}")(X))
    assert model._grove._sieve is not None
    assert_array_equal(predict(X), stages[-1])
    assert_array_equal(predict(X[:9]), stages[-1][:9])
    assert_allclose(predict(cupy.asarray(X[:99])).get(), stages[-1][:99], 1e-14)
    assert_array_equal(
        getattr(clone(model).set_params(max_iter=2).fit(X, y, weights), method)(X), stages[1]
    )
    assert_same_ensemble(model, pickle.loads(pickle.dumps(model)))
    if method == "decision_function":
        shares = model.predict_proba(X)
        assert -model.train_score_[-1] == pytest.approx(
            metrics.log_loss(y, shares, sample_weight=weights)
        )
        assert_allclose(model.predict_proba(cupy.asarray(X[:99])).get(), shares[:99])
        assert_array_equal(model.predict(cupy.asarray(X[:99])).get(), shares[:99].argmax(axis=1))
    elif model.loss == "squared_error":
        assert -2 * model.train_score_[-1] == pytest.approx(np.mean((stages[-1] - y) ** 2))
    elif model.loss == "quantile":
        loss = metrics.mean_pinball_loss(y, stages[-1], sample_weight=weights, alpha=0.8)
        assert -model.train_score_[-1] == pytest.approx(loss)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error", None, "callable"])
def test_early_stopping_scores_a_given_validation_set(device, scoring):
    (X, y), (X_val, y_val) = coarse_table(100), coarse_table(80, seed=1)
    X, X_val, weights = pd.DataFrame(X), pd.DataFrame(X_val), np.arange(80) % 3
    expected = {
        "loss": lambda *pair, **given: -metrics.mean_squared_error(*pair, **given) / 2,
        None: metrics.r2_score,
    }.get(scoring, lambda *pair, **given: -metrics.mean_absolute_error(*pair, **given))
    if scoring == "callable":  # which has to predict from the trees

        def scoring(model, X, y, **given):
            return expected(y, model.predict(X.copy()), **given)

    model = Regressor(learning_rate=1.0, max_depth=2, min_samples_leaf=2, n_iter_no_change=2)
    model.set_params(scoring=scoring, device=device)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    scores = [expected(y_val, own, sample_weight=weights) for own in model.staged_predict(X_val)]
    assert_allclose(model.validation_score_[1:], scores)
    assert model.train_score_[-1] == pytest.approx(expected(y, model.predict(X)))
    assert model.validation_score_.argmax() == model.n_iter_ - 2


def test_held_out_rows_keep_the_classes_in_proportion_and_are_not_trained_on():
    y, seen = np.repeat([0, 1, 2], [900, 100, 1]), []
    X = np.arange(len(y))[:, None]

    def scoring(_model, X, y):
        seen.append((X[:, 0], y))
        return 0.0

    Classifier(early_stopping=True, scoring=scoring, max_iter=1, validation_fraction=0.2).fit(X, y)
    (training, _), (held_out, labels) = seen[:2]
    assert_array_equal(np.sort(np.append(training, held_out)), X[:, 0])
    assert np.bincount(labels, minlength=3).tolist() == [181, 20, 0]
    model = Regressor(early_stopping=True, min_samples_leaf=1, max_iter=30, n_iter_no_change=30)
    model.fit(X[:200], np.random.default_rng(0).standard_normal(200))
    assert model.validation_score_[-1] < 2 * model.train_score_[-1]


@pytest.mark.parametrize("case", ["boosting, three classes", "boosting, quantile"])
def test_a_warm_start_adds_the_rounds_that_one_fit_would_have(case):
    model, data = make_case(case, 600, max_iter=5, device="cpu")
    warm = clone(model).set_params(max_iter=2, warm_start=True).fit(*data)
    assert_same_ensemble(model.fit(*data), warm.set_params(max_iter=5).fit(*data))
    with pytest.raises(ValueError, match="larger than or equal to n_iter_=5"):
        warm.set_params(max_iter=4).fit(*data)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "gamma"])
def test_predictions_follow_monotonic_constraints(loss):
    X, y = coarse_table(800)
    frame, grid = pd.DataFrame(X, columns=list("abcde")), np.arange(40.0)
    model = Regressor(loss, monotonic_cst={"a": -1}, learning_rate=0.7, max_iter=15)
    rows = frame.iloc[np.arange(60).repeat(40)].assign(a=np.tile(grid, 60))
    steps = np.diff(model.fit(frame, np.exp(y)).predict(rows).reshape(60, 40))
    assert steps.max() <= 0 < -steps.min()


def test_each_round_draws_its_share_of_rows_anew():
    X, model = np.arange(250)[:, None], Regressor(learning_rate=1.0, subsample=0.3, max_iter=2)
    model.set_params(max_leaf_nodes=None, min_samples_leaf=1, random_state=0)
    y = np.random.default_rng(0).standard_normal(250)
    first, second = (np.isclose(own, y, atol=1e-6) for own in model.fit(X, y).staged_predict(X))
    assert 55 < first.sum() < 95 and 30 < (second & ~first).sum() < 75
    assert np.isfinite(model.set_params(subsample=1e-9).fit(X, y).predict(X)).all()


def test_a_node_searches_its_share_of_the_features():
    X, y = generated_table(500, 12, 0)
    model = Regressor(max_features=0.25, max_depth=1, learning_rate=1e-6, max_iter=400)
    routes = model.set_params(random_state=0).fit(X, y + 99 * X[:, 7])._grove.ensemble.routes
    assert np.mean(routes["feature"][::3] == 7) == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-30, 0), (1, 1e8), (2.0**900, 0)])
def test_the_scale_of_the_targets_changes_no_split(scale, shift):
    X, y = coarse_table(900)
    model = Regressor(max_iter=15, early_stopping=True, n_iter_no_change=3, random_state=0)
    expected = model.fit(X, y).predict(X)
    assert_allclose(
        (model.fit(X, y * scale + shift).predict(X) - shift) / scale, expected, atol=1e-5
    )


def test_neither_the_scale_of_the_weights_nor_weightless_rows_matter():
    model, (X, y, weights) = make_case("boosting, poisson", 900, max_iter=5, device="cpu")
    expected = clone(model).fit(X, y, weights)
    X[weights == 0], y[weights == 0] = 1e300, 1e300
    for factor in (2.0**40, 2.0**-40):
        assert_same_ensemble(expected, model.fit(X, y, weights * factor))


def test_extreme_values_and_new_missing_values_are_routed():
    values = np.array([-np.inf, -1.7e308, 1, np.nextafter(1, 2), 1.7e308, np.inf, np.nan])
    X, y = np.tile(values, 60)[:, None], np.tile(np.arange(7.0) ** 2, 60)
    model = Regressor(max_iter=1, learning_rate=1.0).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)
    assert_allclose(model.predict(X[:7]), y[:7], atol=1e-6)
    X = np.repeat([0.0, 1.0], [30, 70])[:, None]
    assert model.fit(X, X[:, 0]).predict([[np.nan]]) == pytest.approx(1)
    assert model.fit(X, X[:, 0], 10 - 9 * X[:, 0]).predict([[np.nan]]) == pytest.approx(0, abs=1e-6)


def test_the_most_frequent_categories_get_the_bins():
    names = np.r_[np.arange(5000), np.arange(200).repeat(30)]
    frame = pd.DataFrame({"name": names.astype(str), "stamp": 2**62 + np.arange(len(names))})
    y = np.where(names < 200, names % 2, 0.25) + (np.arange(len(names)) > 8000)
    model = Regressor(early_stopping=False, max_iter=60).fit(frame, y)
    assert np.abs(model.predict(frame) - y).mean() < 0.02
    assert model.predict(frame[:1].assign(name="new")) == pytest.approx(0.25, abs=0.02)
    assert_array_equal(model.predict(frame[::-1][:99]), model.predict(frame)[::-1][:99])
    assert len(pickle.dumps(model._grove.schema)) < 40_000


def test_a_sparse_table_gives_the_dense_model():
    X, y = sparse.random_array((400, 9), density=0.2, rng=0, format="csr"), np.arange(400) % 2
    dense, model = (Classifier(max_iter=4, device="cpu").fit(own, y) for own in (X.toarray(), X))
    assert_same_ensemble(dense, model)
    assert_array_equal(model.predict_proba(X), dense.predict_proba(X.toarray()))


def test_a_quantile_under_another_loss_is_not_passed_over():
    with pytest.warns(UserWarning, match="quantile has no effect"):
        Regressor(quantile=0.9, max_iter=1).fit([[0], [1]], [0, 1])


def test_one_class_is_certain():
    model = Classifier(max_iter=2).fit([[0], [1]], ["a", "a"])
    assert (model.predict([[5]]).tolist(), model.predict_proba([[5]]).tolist()) == (["a"], [[1]])


@pytest.mark.usefixtures("teams")
def test_a_fit_that_diverges_says_so(device):
    model = Regressor(learning_rate=1e200, min_samples_leaf=1, device=device, n_jobs=2)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        model.fit([[0], [1]], [0, 1])
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("parameters", "given", "message"),
    [
        ({"loss": "huber"}, {}, "'loss' parameter"),
        ({"max_features": 1}, {}, "'max_features' parameter"),
        ({"scoring": "nope"}, {}, "'scoring' parameter"),
        ({"interaction_cst": [[False]]}, {}, "integer indices"),
        ({"learning_rate": 1e308, "max_iter": 1, "min_samples_leaf": 1}, {}, "diverged"),
        ({"loss": "quantile"}, {}, "needs a quantile"),
        ({"loss": "gamma"}, {}, "0.0 at row 0.*strictly positive"),
        ({"interaction_cst": [[0, 1]]}, {}, r"integer indices in \[0, n_features - 1\]"),
        ({"interaction_cst": [0]}, {}, "a sequence of tuples or lists"),
        ({"monotonic_cst": {"a": 1}}, {}, "no column names"),
        ({"early_stopping": True, "validation_fraction": 2}, {}, "cannot hold out"),
        ({}, {"X_val": [[0]]}, "both X_val and y_val"),
        ({}, {"X_val": [[0]], "y_val": [np.nan]}, "validation data: Input y contains NaN"),
        ({}, {"X_val": [[0, 1]], "y_val": [0]}, "2 features"),
        ({"early_stopping": False}, {"X_val": [[0]], "y_val": [0]}, "early_stopping is False"),
    ],
)
def test_bad_settings_are_named(parameters, given, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit([[0], [1]], [0, 9], **given)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_median_is_learned_when_most_targets_are_the_extreme_one(sign):
    X = np.random.default_rng(0).random((2000, 2))
    y = sign * np.maximum(np.sin(6 * X[:, 0]) + X[:, 1] - 0.9, 0)
    assert Regressor("absolute_error").fit(X, y).score(X, y) > 0.95


def test_heavy_rows_get_their_share_of_the_bins():
    X = np.random.default_rng(0).random((20_000, 1))
    y, weights = np.sin(5000 * X[:, 0]), np.where(X[:, 0] < 0.004, 1e4, 1)
    model = Regressor(min_samples_leaf=2, early_stopping=False).fit(X, y, weights)
    assert model.score(X, y, weights) > 0.9


def test_tiny_poisson_rates_are_learned():
    X, y = coarse_table(600)
    model, y = Regressor("poisson", early_stopping=True, random_state=0), np.exp(y / 2)
    expected = model.fit(X, y).score(X, y)
    assert model.fit(X, y * 1e-20).score(X, y * 1e-20) == pytest.approx(expected, abs=0.02)


def test_a_rare_class_does_not_derail_the_others():
    X = np.random.default_rng(0).random((8000, 4))
    y = np.where(X[:, 2] > 0.997, 3, (X[:, 0] * 3).astype(int))
    shares = Classifier().fit(X[:4000], y[:4000]).predict_proba(X[4000:])
    assert metrics.log_loss(y[4000:], shares) < 0.1


def test_a_warm_start_that_scores_otherwise_starts_its_scores_afresh():
    X, y = coarse_table(400)
    model = Regressor(warm_start=True, early_stopping=True, random_state=0).fit(X, y)
    n_rounds = model.n_iter_
    model.set_params(validation_fraction=None, max_iter=n_rounds + 20).fit(X, y)
    assert (model.n_iter_, len(model.train_score_), len(model.validation_score_)) == (
        n_rounds + 20,
        21,
        0,
    )


def test_a_weightless_row_may_have_a_target_that_gamma_forbids():
    model = Regressor("gamma").fit([[0], [1], [2]], [0, 2, 4], [0, 1, 1])
    assert model.predict([[0]]) == pytest.approx(3)


def test_a_tree_of_many_leaves_is_grown_where_an_interrupt_can_end_it(monkeypatch):
    threads, run = [], backend.grow_tree
    monkeypatch.setattr(
        backend,
        "grow_tree",
        lambda *given: threads.append(threading.current_thread()) or run(*given),
    )
    for leaves in (31, None):
        model = Regressor(
            max_iter=1, max_leaf_nodes=leaves, min_samples_leaf=1, device="cpu", n_jobs=1
        )
        model.fit(*generated_table(9000, 12, 0))
    assert [thread is threading.main_thread() for thread in threads] == [True, False]


def test_a_sparse_table_whose_codes_would_not_fit_is_refused():
    with pytest.raises(ValueError, match="10,000,000,000 cells in the sparse table"):
        Regressor().fit(sparse.eye_array(100_000), np.arange(100_000))


def test_a_warm_start_with_fewer_bins_keeps_every_category():
    X, y = coarse_table(900)
    model = Regressor(categorical_features=[4], warm_start=True, max_iter=1, early_stopping=True)
    model.set_params(validation_fraction=None).fit(X, y).set_params(max_bins=4, max_iter=9).fit(
        X, y
    )
    assert -2 * model.train_score_[-1] == pytest.approx(np.mean((model.predict(X) - y) ** 2))
