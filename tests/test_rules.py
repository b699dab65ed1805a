"""Rule sets, against the words in which they print."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from examples import play_tennis
from gputree import C45Classifier, C50Classifier
from gputree.rules import making
from tests import naive_classic as naive
from tests.test_classic import IS_NOMINAL, mixed_table


def meets(X, conditions):
    """Read each condition back from its text."""
    marks = np.ones(len(X), bool)
    for text in conditions:
        feature, sign, rest = re.fullmatch(r"feature_(\d) (<=|>|=|in) (.*)", text).groups()
        values, listed = X[:, int(feature)], list(map(float, rest.strip("{}").split(",")))
        marks &= {"<=": values <= listed[0], ">": values > listed[0]}.get(
            sign, np.isin(values, listed)
        )
    return marks


@pytest.fixture(
    params=[(kind, seed) for kind in (C45Classifier, C50Classifier) for seed in (1, 2, 15)], ids=str
)
def fitted(request):
    kind, seed = request.param
    X, y, weights = mixed_table(seed, 700)
    model = kind(rules=True, categorical_features=IS_NOMINAL).fit(X, y, weights)
    return model, X, y, np.ones(len(y)) if weights is None else weights


def test_figures_are_those_of_the_rows_that_meet_a_rule(fitted):
    model, X, y, weights = fitted
    assert len(model.rules_) > 3
    for rule in model.rules_:
        inside = weights * meets(X, rule.conditions)
        right = inside[y == rule.label].sum()
        confidence = (right + 1) / (inside.sum() + 2)
        lift = confidence / np.average(y == rule.label, weights=weights)
        assert_allclose(rule[2:], (inside.sum(), inside.sum() - right, confidence, lift))


def test_predictions_follow_from_the_rules_that_fire(fitted):
    model, X = fitted[0], mixed_table(102, 300)[0]
    rules = list(model.rules_)
    marks = np.transpose([meets(X, rule.conditions) for rule in rules])
    assert model.rules_.fired(X) == [row.nonzero()[0].tolist() for row in marks]
    expected = []
    for fired in model.rules_.fired(X):
        votes = np.zeros(len(model.classes_))
        for number in fired[: 1 if model.rules_.is_ordered else None]:
            votes[rules[number].label] += rules[number].confidence
        expected.append(votes.argmax() if fired else model.rules_.default)
    assert_array_equal(model.predict(X), expected)
    assert marks.sum(axis=1).max() > 1


def test_no_c45_rule_is_better_without_one_of_its_conditions():
    X, y, _ = mixed_table(2, 700)

    def rate(conditions, label):
        inside = y[meets(X, conditions)] == label
        return naive.expected_errors(np.array([inside.sum(), (~inside).sum()]), is_rule=True) / len(
            inside
        )

    rules = C45Classifier(rules=True, categorical_features=IS_NOMINAL).fit(X, y).rules_
    for conditions, label, *_ in (rule for rule in rules if len(rule.conditions) > 1):
        shorter = [rate(set(conditions) - {dropped}, label) for dropped in conditions]
        assert min(shorter) > rate(conditions, label)


@pytest.mark.parametrize("kind", [C45Classifier, C50Classifier])
def test_rules_recover_a_concept_that_a_tree_must_repeat(kind):
    X = pd.DataFrame(np.random.default_rng(0).random((2000, 6)) < 0.5, columns=list("abcdef"))
    model = kind(rules=True).fit(X, X.a & X.b | X.c & X.d)
    positive = {frozenset(rule.conditions) for rule in model.rules_ if rule.label}
    expected = {frozenset({"a = True", "b = True"}), frozenset({"c = True", "d = True"})}
    assert positive == expected


def test_too_many_broad_candidates_are_thinned(tune, monkeypatch):
    (X, y, _), (new, truth, _) = mixed_table(3, 3000), mixed_table(15, 3000)
    listed, fire = [], making.fire
    monkeypatch.setattr(making, "fire", lambda *given: listed.append(fire(*given)) or listed[-1])
    whole = C45Classifier(rules=True).fit(X, y).score(new, truth)
    tune("rules.making", _MOST_OVERLAP=3, _FEW_COVERED=0)
    assert C45Classifier(rules=True).fit(X, y).score(new, truth) > whole - 0.03
    assert 2.5 * 3000 < listed[1].nnz < 3.3 * 3000 < listed[0].nnz


def test_a_rule_set_prints_and_becomes_a_frame_and_outlives_a_refit():
    model = C45Classifier(rules=True).fit(play_tennis.X, play_tennis.y)
    rules = model.rules_
    model.fit([[0], [1]], [0, 1])
    assert str(rules).startswith(
        "5 rules; the first that fires decides\n\nRule 0\n"
        "    if outlook = 'sunny'\n   and humidity = 'high'\n"
        "  then 'no'  (cover 3, errors 0, confidence 0.800, lift 2.24)\n"
    )
    frame = rules.to_frame()
    assert frame.columns.tolist() == [
        "conditions",
        "class",
        "cover",
        "errors",
        "confidence",
        "lift",
    ]
    assert frame.loc[0, "conditions"] == "outlook = 'sunny' and humidity = 'high'"
    assert rules.fired(play_tennis.X[:1]) == [[0]] and rules[-1:] == [rules[4]]
    assert str(model.rules_) == "0 rules; the first that fires decides\n\nIf none fires: 0"
    with pytest.raises(ValueError, match="same order"):
        rules.fired(play_tennis.X.iloc[:, ::-1])
    with pytest.raises(AttributeError, match="rules=True"):
        _ = C45Classifier().fit(play_tennis.X, play_tennis.y).rules_


def test_rules_keep_wide_integers_and_dates_exact():
    steps = np.arange(40)
    X = pd.DataFrame({"id": 2**60 + steps % 20, "day": np.datetime64("2024-01-01") + steps // 2})
    y = (steps % 20 > 9) & (steps > 19)
    model = C50Classifier(rules=True).fit(X, y)
    assert model.score(X, y) == 1
    assert "day > 2024-01-15" in str(model.rules_)
    model.fit(X[["id"]], steps % 20 > 9)
    assert model.rules_[0].conditions == (f"id <= {2**60 + 9}",)
    assert model.score(X[["id"]], steps % 20 > 9) == 1
