"""From a tree to C4.5's ordered rules, or to C5.0's voting ones."""

from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from gputree.engine.arithmetic import LN2
from gputree.engine.pieces import starts_of
from gputree.engine.records import NONE
from gputree.engine.table import Table
from gputree.pruning.pessimism import Confidence
from gputree.pruning.raising import Rows
from gputree.rules.book import RULE, RuleBook
from gputree.rules.choosing import Candidates, choose_for_class, choose_voters
from gputree.rules.firing import fire
from gputree.rules.masks import AMONG, Conditions, conditions_of
from gputree.rules.ordering import default_class, order_by_class
from gputree.rules.simplifying import Path, simplify
from gputree.tree import Tree
from gputree.workers import Workers, spans_of

# What a bit of a rule counts for, against a bit of its errors. The first is C4.5's own. The second
# gives sizes close to those of R's C50.
_ORDERED_DISCOUNT = 0.5
_VOTING_DISCOUNT = 0.4
# The candidates' rows are listed in memory, so on average a row may meet only so many of them.
_MOST_OVERLAP, _FEW_COVERED = 64, 10_000_000
_QUICK_COVER = 100_000
_VOTE_STEP = 2.0**-20


class Style(NamedTuple):
    confidence: Confidence
    is_ordered: bool
    n_categories: np.ndarray  # [feature]
    factors: np.ndarray  # [class]: by which costs have multiplied the rows' weights


def make_rules(tree: Tree, table: Table, rows: Rows, style: Style, workers: Workers) -> RuleBook:
    n_classes, by_node = tree.max_n_classes, conditions_of(tree)
    cases, prices = rows.weights.sum(), np.zeros(0)
    if not style.is_ordered:
        prices = _VOTING_DISCOUNT * _bits_of(by_node, np.arange(tree.node_count + 1), style, cases)
    found = simplify(tree, by_node, table, rows, style.confidence, prices, workers)
    paths = _thinned(found, cases * max(_MOST_OVERLAP, _FEW_COVERED / len(rows.numbers)))
    conditions, borders = _laid_out(by_node, [nodes for _, nodes in paths])
    covers = fire(conditions, borders, table, rows.numbers, tree.n_features, workers).tocsc()
    classes = np.array([label for label, _ in paths], np.int64)
    rules = _described(covers, classes, rows, style.factors)
    candidates = Candidates(
        covers.indptr.astype(np.int64),
        covers.indices.astype(np.int32, copy=False),
        classes,
        _bits_of(conditions, borders, style, cases),
        rules["vote"].copy(),
        rows.labels.astype(np.int32),
        rows.weights,
        _ORDERED_DISCOUNT if style.is_ordered else _VOTING_DISCOUNT,
    )
    default, by_class = NONE, np.lexsort((-rules["confidence"], classes))
    is_long = covers.nnz > _QUICK_COVER
    if style.is_ordered:
        is_chosen = np.zeros((n_classes, len(rules)), bool)

        def choose(span: slice) -> None:
            is_chosen[span] = choose_for_class(candidates, span.start, workers.stop)

        workers.run(choose, spans_of(n_classes, 1), is_long)
        chosen, default = order_by_class(
            candidates, by_class[is_chosen.any(axis=0)[by_class]], n_classes
        )
    else:
        marks = workers.call(partial(choose_voters, candidates, n_classes, workers.stop), is_long)
        chosen = by_class[marks[by_class]]
    is_left = np.diff(covers[:, chosen].tocsr().indptr) == 0
    if default == NONE:
        default = default_class(candidates, is_left, n_classes)
    last = _described(type(covers)(is_left[:, None]), np.array([default]), rows, style.factors)
    kept = _laid_out(by_node, [paths[rule][1] for rule in chosen.tolist()])
    return RuleBook(np.append(rules[chosen], last), *kept, n_classes, style.is_ordered)


def _thinned(covers: dict[Path, float], budget: float) -> list[Path]:
    """If they cover too much in all, only every so many of the broad rules, which overlap most."""
    sizes = np.array(list(covers.values()))
    if sizes.sum() <= budget:
        return list(covers)
    ascending = np.sort(sizes)
    fair = ((budget - starts_of(ascending)) / np.arange(len(sizes), 0, -1)).max()
    turns = np.cumsum(np.where(sizes > fair, fair / sizes, 0)).astype(int)
    return list(compress(covers, (sizes <= fair) | (np.diff(turns, prepend=0) > 0)))


def _laid_out(by_node: Conditions, paths: list[tuple[int, ...]]) -> tuple[Conditions, np.ndarray]:
    nodes = np.array([node for path in paths for node in path], np.int64)
    return by_node.only(nodes), np.cumsum([0, *map(len, paths)])


def _described(covers: Any, classes: np.ndarray, rows: Rows, factors: np.ndarray) -> np.ndarray:
    """A RULE for each column of a `[row, rule]` array."""
    by_class = np.zeros((len(rows.labels), len(factors)))
    by_class[np.arange(len(by_class)), rows.labels] = rows.weights
    rules, own = np.zeros(len(classes), RULE), (np.arange(len(classes)), classes)
    costed, priors = covers.T @ by_class, by_class.sum(axis=0) / factors
    cases = costed / factors
    rules["label"], rules["cover"] = classes, cases.sum(axis=1)
    rules["errors"] = rules["cover"] - cases[own]
    rules["confidence"] = (cases[own] + 1) / (rules["cover"] + 2)
    rules["lift"] = rules["confidence"] / (priors[classes] / priors.sum())
    rules["vote"] = np.ceil((costed[own] + 1) / (costed.sum(axis=1) + 2) / _VOTE_STEP) * _VOTE_STEP
    return rules


def _bits_of(conditions: Conditions, borders: np.ndarray, style: Style, cases: float) -> np.ndarray:
    """What it takes to state each rule: its conditions, in no order."""
    records = conditions.records
    choices, listed = style.n_categories[records["feature"]], records["stop"] - records["start"]
    subsets = gammaln(choices + 1) - gammaln(listed + 1) - gammaln(choices - listed + 1)
    # A threshold needs a side, and a place to within its own uncertainty.
    own = np.where(records["kind"] == AMONG, subsets, np.log(2 * np.sqrt(cases)))
    sums = np.append(0, np.cumsum(own + np.log(len(style.n_categories))))
    nats = np.diff(sums[borders]) - gammaln(np.diff(borders) + 1)
    return np.round(nats / LN2, 6)  # the last digits of a logarithm differ between machines
