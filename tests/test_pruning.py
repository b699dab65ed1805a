import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold

from bench.cases import make_case
from bench.lockstep import assert_same_tree
from gputree import RPART, DecisionTreeClassifier
from gputree.cpu import quantize
from gputree.generated import generated_table
from gputree.nodes import Nodes
from gputree.pruning.complexity import Complexity
from gputree.tree import Tree
from tests import naive


def as_ours(theirs):
    routes = DecisionTreeClassifier().fit([[0]], [0]).tree_.nodes.routes.repeat(theirs.node_count)
    routes["threshold"], routes["feature"] = theirs.threshold, theirs.feature
    routes["right"] = theirs.children_right
    arrays = theirs.missing_go_to_left, theirs.n_node_samples, theirs.weighted_n_node_samples
    nodes = Nodes(routes, *(a.copy() for a in (*arrays, theirs.impurity, theirs.value)))
    return Tree(nodes, theirs.n_features, theirs.max_depth, theirs.n_classes)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_the_path_and_the_pruned_trees_are_scikit_learns(n_classes):
    X, y = generated_table(1500, 12, n_classes)
    kind = sklearn_tree.DecisionTreeClassifier if n_classes else sklearn_tree.DecisionTreeRegressor
    model = kind(random_state=0)
    complexity = Complexity(as_ours(model.fit(X, y).tree_), 0, by_error=False)
    ours, theirs = complexity.path(), model.cost_complexity_pruning_path(X, y)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, rtol=1e-12, atol=1e-17)
    assert_allclose(ours.impurities, theirs.impurities, rtol=1e-12, atol=1e-17)
    for alpha in theirs.ccp_alphas[:0:-37]:
        expected, pruned = (
            model.set_params(ccp_alpha=alpha).fit(X, y).tree_,
            complexity.pruned(alpha),
        )
        assert pruned.max_depth == expected.max_depth
        for name in ("children_left", "children_right", "feature", "threshold", "value"):
            assert_array_equal(getattr(pruned, name), getattr(expected, name))


@pytest.mark.parametrize("case", ["categories", "three outputs"])
def test_a_pruned_tree_routes_rows_as_its_sizes_say(case):
    model, (X, y, weights) = make_case(case, 600)
    alphas = model.cost_complexity_pruning_path(X, y, weights).ccp_alphas
    tree = model.set_params(ccp_alpha=alphas[-20]).fit(X, y, weights).tree_
    counted = X if weights is None else X[weights > 0]
    assert (tree.split_kind == 1).any()
    assert_array_equal(model.decision_path(counted).sum(axis=0).A1, tree.n_node_samples)
    assert_array_equal(model.apply(X), naive.apply(tree, X))


def test_rparts_settings_give_its_tree_and_table_on_iris(device):
    model = DecisionTreeClassifier(**RPART, device=device).fit(*load_iris(return_X_y=True))
    table = model.complexity_table_
    assert_allclose(
        [table.cp, table.n_splits, table.rel_error], [[0.5, 0.44, 0.01], [0, 1, 2], [1, 0.5, 0.06]]
    )
    assert model.tree_.feature.tolist() == [2, -2, 3, -2, -2]


@pytest.mark.parametrize("cost", ["impurity", "error"])
@pytest.mark.parametrize(
    "case",
    ["two classes, entropy, weights", "categories, regression", "error, two outputs", "poisson"],
)
def test_the_table_is_that_of_refitting_each_fold_at_each_alpha(case, cost):
    folds = list(KFold(3).split(range(240)))
    model, (X, y, weights) = make_case(case, 240, max_depth=4, ccp_cost=cost, category_penalty=0)
    weights = np.ones(240) if weights is None else weights
    table = (
        clone(model).set_params(ccp_alpha="cv", ccp_cv=folds).fit(X, y, weights).complexity_table_
    )

    def errors(fitted, rows):
        truth, predicted = y[rows], fitted.predict(X[rows])
        if case == "poisson":
            losses = naive.xlogy(truth, truth / predicted) - truth + predicted
        else:
            losses = truth != predicted if hasattr(fitted, "classes_") else (truth - predicted) ** 2
        return losses.reshape(len(rows), -1).mean(axis=1) * weights[rows]

    def fit(alpha, rows):
        return clone(model).set_params(ccp_alpha=alpha).fit(X[rows], y[rows], weights[rows])

    def root_error(rows):
        return errors(fit(1e9, rows), rows).sum() / weights[rows].sum()

    everything = np.arange(240)
    root = root_error(everything) * weights.sum()
    for row, typical in enumerate([1e9, *np.sqrt(table.alpha[1:] * table.alpha[:-1])]):
        whole = fit(table.alpha[row], everything)
        assert whole.get_n_leaves() == table.n_splits[row] + 1
        assert_allclose(table.rel_error[row], errors(whole, everything).sum() / root, atol=1e-12)
        units = [root_error(everything) / root_error(f[0]) if cost == "error" else 1 for f in folds]
        held = np.concatenate(
            [errors(fit(typical * unit, f[0]), f[1]) for f, unit in zip(folds, units, strict=True)]
        )
        assert_allclose(table.xerror[row], held.sum() / root)
        held = held[weights > 0]
        assert_allclose(table.xstd[row], held.std() * np.sqrt(len(held)) / root)


def test_cross_validation_picks_a_small_good_tree(real_device):
    X, y = generated_table(30_000, 12)
    whole, least, simplest = (
        DecisionTreeClassifier(ccp_alpha=alpha, device=real_device).fit(X[:20_000], y[:20_000])
        for alpha in (0.0, "cv", "1se")
    )
    assert simplest.get_n_leaves() < least.get_n_leaves() < whole.get_n_leaves() / 5
    assert least.score(X[20_000:], y[20_000:]) > whole.score(X[20_000:], y[20_000:]) + 0.02
    table = pd.DataFrame(least.complexity_table_)
    best = table.iloc[table.xerror.argmin()]
    assert least.ccp_alpha_ == best.alpha
    assert simplest.ccp_alpha_ == table.alpha[table.xerror <= best.xerror + best.xstd].max()
    refit = DecisionTreeClassifier(ccp_alpha=least.ccp_alpha_).fit(X[:20_000], y[:20_000])
    assert_same_tree(least.tree_, refit.tree_)


@pytest.mark.usefixtures("histograms_early")
def test_cross_validation_bins_once_and_is_the_same_on_each_device(monkeypatch):
    calls, run = [], quantize.quantize
    monkeypatch.setattr(quantize, "quantize", lambda *given: calls.append(1) or run(*given))
    model, data = make_case("categories, regression", 300, ccp_alpha="cv", ccp_cv=3, max_bins=15)
    on_cpu, on_gpu = (clone(model).set_params(device=d).fit(*data) for d in ("cpu", "cuda"))
    assert len(calls) == 1
    assert_same_tree(on_cpu.tree_, on_gpu.tree_)
    assert pd.DataFrame(on_cpu.complexity_table_).equals(pd.DataFrame(on_gpu.complexity_table_))


@pytest.mark.usefixtures("histograms_early")
def test_no_fold_sees_the_bins_that_another_zoomed(device):
    model, data = make_case("regression", 400, ccp_alpha="cv", max_bins=15, device=device)
    fold = np.arange(300), np.arange(300, 400)
    once, twice = (model.set_params(ccp_cv=[fold] * n).fit(*data).complexity_table_ for n in (1, 2))
    assert_allclose(once.xerror, twice.xerror)


@pytest.mark.parametrize("y", [[0], [0, 0, 0], [0, 1], [0, 1, 2]], ids=str)
def test_cross_validation_on_fewer_rows_than_folds(y):
    model = DecisionTreeClassifier(ccp_alpha="1se").fit(np.arange(len(y))[:, None], y)
    assert model.get_n_leaves() == 1


@pytest.mark.parametrize("folds", [[], [([0], [9])], [([0, 0], [1])], [([0], [])]], ids=str)
def test_bad_folds_are_refused(folds):
    with pytest.raises(ValueError, match="ccp_cv"):
        DecisionTreeClassifier(ccp_alpha="cv", ccp_cv=folds).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("case", ["categories, five classes", "regression, weights"])
def test_reduced_error_pruning_keeps_the_splits_that_help_held_out_rows(case):
    model, (X, y, weights) = make_case(case, 900)
    tree = model.fit(X[:600], y[:600], weights[:600]).tree_
    X, y, weights = X[600:], y[600:], weights[600:]

    def least(node, rows):
        """The least loss below a node, and the fewest leaves that reach it."""
        value = tree.value[node, 0]
        own = weights[rows] @ (
            y[rows] != value.argmax() if len(value) > 1 else (y[rows] - value) ** 2
        )
        if tree.children_left[node] == -1:
            return own, 1
        left = naive.goes_left(tree, node, X[rows])
        below = np.add(least(node + 1, rows[left]), least(tree.children_right[node], rows[~left]))
        return (own, 1) if own <= below[0] + 1e-12 else below

    pruned = model.pruned_on(X, y, weights)
    losses = pruned.predict(X) != y if hasattr(model, "classes_") else (pruned.predict(X) - y) ** 2
    assert_allclose((weights @ losses, pruned.get_n_leaves()), least(0, np.arange(300)))
    assert 1 < pruned.get_n_leaves() < model.get_n_leaves()


def test_held_out_classes_are_matched_by_value():
    model = DecisionTreeClassifier().fit([[0], [1], [2]], ["a", "b", "c"])
    assert model.pruned_on([[1], [2], [0]], ["b", "c", "new"]).predict([[1], [2]]).tolist() == [
        "b",
        "c",
    ]
    with pytest.raises(ValueError, match="none of the model's classes"):
        model.pruned_on([[0]], [0])


@pytest.mark.parametrize("case", ["categories", "error, two outputs"])
def test_merging_leaves_changes_no_prediction_and_leaves_no_twins(case):
    model, (X, y, _) = make_case(case, 2000, min_samples_leaf=15)
    merged = model.fit(X[:1000], y[:1000]).with_merged_leaves()
    assert_array_equal(merged.predict(X), model.predict(X))
    assert merged.get_n_leaves() < model.get_n_leaves()
    tree = merged.tree_
    is_leaf, splits = tree.feature < 0, np.flatnonzero(tree.feature >= 0)
    twins = splits[is_leaf[splits + 1] & is_leaf[tree.children_right[splits]]]
    assert (tree.best_class[twins + 1] != tree.best_class[twins + 2]).any(axis=1).all()


def test_held_out_rows_take_the_class_weights():
    X, y = generated_table(6000, 12, 20)
    y = y == 19
    model = DecisionTreeClassifier(class_weight="balanced", max_depth=4).fit(X[:3000], y[:3000])
    pruned, weights = model.pruned_on(X[3000:], y[3000:]), 1500 / np.bincount(y[:3000])
    plain = DecisionTreeClassifier(max_depth=4).fit(X[:3000], y[:3000], weights[1 * y[:3000]])
    assert_same_tree(pruned.tree_, plain.pruned_on(X[3000:], y[3000:], weights[1 * y[3000:]]).tree_)
    assert pruned.get_n_leaves() > 1


def test_the_targets_scale_changes_no_size_or_is_refused():
    model, (X, y, _) = make_case("regression", 500, ccp_alpha="1se")
    sizes = {model.fit(X, y * 2.0**power).get_n_leaves() for power in (0, 300, -300)}
    assert len(sizes) == 1 < min(sizes)
    for power in (600, -600):
        with pytest.raises(ValueError, match="overflows or vanishes"):
            model.fit(X, y * 2.0**power)
