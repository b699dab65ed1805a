"""Why this split."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import tree as sklearn_tree

import gputree
from examples import play_tennis
from tests import naive_classic as naive
from tests.test_classic import IS_NOMINAL, mixed_table


@pytest.mark.parametrize("seed", [2, 10])
@pytest.mark.parametrize("is_id3", [False, True])
def test_a_classic_node_shows_the_books_figures(seed, is_id3):
    X, y, given = mixed_table(seed, n_values=4)
    model = gputree.C45Classifier(confidence=None, categorical_features=IS_NOMINAL)
    model = (gputree.ID3Classifier() if is_id3 else model).fit(X, y, given)
    learner = naive.Learner(X, y, IS_NOMINAL | is_id3, is_id3=is_id3)
    weights, number = np.ones(len(y)) if given is None else given, 0
    node = learner.grow(weights)
    for _ in range(2):
        table = model.explain_split(number, X, y, given)
        assert table.is_chosen.nonzero()[0].tolist() == [node.feature]
        if not np.isnan(node.threshold):
            assert f"<= {node.threshold:g} |" in table.test[node.feature]
        for feature in range(6):
            if test := learner.best_test(feature, weights):
                assert_allclose(
                    (table.gain[feature], table.gain_ratio[feature]), test[1:], atol=1e-9
                )
            else:
                assert not table.gain[feature] > 1e-6
        place = np.argmax([len(child.children) for child in node.children.values()])
        weights, number = (
            list(learner.branches(node, weights).values())[place],
            model.tree_.children(number)[place],
        )
        node = list(node.children.values())[place]


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_a_cart_node_shows_what_stumps_on_its_rows_gain(kind):
    X, y, _ = mixed_table(4, 400)
    settings = {"min_samples_leaf": 0.05}
    model = getattr(gputree, kind)(max_depth=3, **settings).fit(X, y)
    node = model.tree_.children(0)[1]
    table, rows = model.explain_split(node, X, y), model.decision_path(X).toarray()[:, node] > 0
    for feature in range(6):
        stump = getattr(sklearn_tree, kind)(max_depth=1, min_samples_leaf=20)
        stump = stump.fit(X[rows][:, [feature]], y[rows]).tree_
        sizes = stump.n_node_samples[1:]
        impurity = np.average(stump.impurity[1:], weights=sizes)
        gain = stump.impurity[0] - impurity
        shown = table.gain[feature], table.gain_ratio[feature], table.impurity[feature]
        assert_allclose(shown, (gain, gain / naive.entropy(sizes), impurity))
    assert table.gain.argmax() == table.is_chosen.argmax() == model.tree_.feature[node]
    assert_allclose(model.explain_split(node, sparse.csr_array(X), y).gain, table.gain)


def test_the_table_uses_the_columns_own_words():
    X, y = play_tennis.X.assign(day=pd.date_range("2024-01-01", periods=14), one=1), play_tennis.y
    table = pd.DataFrame(gputree.DecisionTreeClassifier().fit(X, y).explain_split(0, X, y))
    assert table.feature.tolist() == X.columns.tolist()
    assert table.test[0] == "outlook != 'overcast' | outlook = 'overcast'"
    assert table.test[4] == "day <= 2024-01-02 12:00 | day > 2024-01-02 12:00"
    assert table.test[5] == "" and np.isnan(table.gain[5])


def test_a_forests_tree_and_a_later_trial_explain_their_roots():
    X, y, _ = mixed_table(4, 400)
    forest = gputree.RandomForestClassifier(2, max_features=None, random_state=0).fit(X, y)
    counts = np.bincount(forest.estimators_samples_[1], minlength=400)
    table = forest.estimators_[1].explain_split(0, X, y, counts)
    assert table.gain.argmax() == table.is_chosen.argmax()
    boosted = gputree.C50Classifier(trials=3).fit(X, y)
    assert boosted.explain_split(0, X, y, trial=2).is_chosen[boosted.trees_[2].feature[0]]


def test_a_bad_or_empty_node_is_named():
    X, y = play_tennis.X, play_tennis.y
    model = gputree.ID3Classifier().fit(X, y)
    with pytest.raises(ValueError, match=r"from 0 to 7\. Got 8"):
        model.explain_split(8, X, y)
    with pytest.raises(ValueError, match="reaches node 1"):
        model.explain_split(1, X[:2], y[:2])
