"""C4.5's last steps: the order of the classes, the default, and dropping rules that do not help."""

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.classic.trials import TOLERANCE
from gputree.engine.records import Array
from gputree.jit import compiled
from gputree.rules.choosing import Candidates


def default_class(candidates: Candidates, is_left: np.ndarray, n_classes: int) -> int:
    """The one with the most rows that no rule covers. On a tie, the largest."""
    labels, weights = candidates.labels, candidates.weights
    left, whole = (np.bincount(labels, weights * own, n_classes) for own in (is_left, 1))
    return int(np.lexsort((-whole, -left))[0])


def order_by_class(
    candidates: Candidates, rules: np.ndarray, n_classes: int
) -> tuple[np.ndarray, int]:
    """The rules in their order, and the default class."""
    starts, rows, classes, _, _, labels, weights, _ = candidates
    covered, ordered = {}, []
    for label in np.unique(classes[rules]).tolist():
        own = rules[classes[rules] == label].tolist()
        covered[label] = np.unique(np.concatenate([rows[starts[r] : starts[r + 1]] for r in own]))
    left = weights.copy()  # zero once a row is covered
    while covered:
        # Next comes the class whose rules would take the fewest rows of others.
        label = min(covered, key=lambda c: left[covered[c][labels[covered[c]] != c]].sum())
        left[covered.pop(label)] = 0
        ordered += rules[classes[rules] == label].tolist()
    default, rules = default_class(candidates, left > 0, n_classes), np.array(ordered, np.int64)
    while True:
        firsts, benefits = np.full((2, len(labels)), len(rules)), np.zeros(len(rules) + 1)
        _weigh_rules(candidates, rules, np.append(classes[rules], default), firsts, benefits)
        if benefits.min() > -TOLERANCE:
            return rules, default
        rules = np.delete(rules, benefits.argmin())


@compiled
def _weigh_rules(
    candidates: Candidates, rules: Array, classes: Array, firsts: Array, benefits: Array
) -> None:
    """The errors that each rule spares, against the next one that its rows meet."""
    for place in range(len(rules) - 1, -1, -1):
        rule = rules[place]
        for row in candidates.rows[candidates.starts[rule] : candidates.starts[rule + 1]]:
            firsts[0, at(row)], firsts[1, at(row)] = place, firsts[0, at(row)]
    for row, label in enumerate(candidates.labels):
        spared = (classes[firsts[0, row]] == label) - (classes[firsts[1, row]] == label)
        benefits[firsts[0, row]] += spared * candidates.weights[row]
