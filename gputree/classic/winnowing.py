"""C5.0's winnowing: a tree on half of the rows shows which features the rest can do without."""

import numpy as np

from gputree.classic.learner import Learner
from gputree.cpu.taking import take_rows
from gputree.engine.classic.records import UNUSED, Method
from gputree.engine.records import NONE
from gputree.pruning.raising import Rows
from gputree.tree import Tree


def without(method: Method, is_dropped: np.ndarray) -> Method:
    return method._replace(n_categories=np.where(is_dropped, UNUSED, method.n_categories))


def winnow(learner: Learner, rows: Rows) -> np.ndarray:
    """Mark the features to drop. Each class's rows are dealt to the two halves in turn."""
    method, order = learner.recipe.method, np.argsort(rows.labels, kind="stable")
    first, second = (Rows(*(own[np.sort(order[half::2])] for own in rows)) for half in (0, 1))
    nothing = np.zeros(len(method.n_categories), bool)
    if not len(second.numbers):
        return nothing
    held_out = take_rows(learner.X, second.numbers)

    def learn(method: Method) -> Tree:
        return learner.pruned(learner.grown(first, method), first)

    def errors(tree: Tree, hidden: int = NONE) -> float:
        shares = tree.blend(held_out, False, learner.workers.n_threads, hidden=hidden)[1]
        return second.weights[shares.argmax(axis=1) != second.labels].sum()

    tree = learn(method)
    base, is_dropped = errors(tree), ~tree.is_used
    for feature in np.flatnonzero(tree.is_used).tolist():
        is_dropped[feature] = errors(tree, feature) < base
    if (is_dropped & tree.is_used).any() and errors(learn(without(method, is_dropped))) > base:
        is_dropped = ~tree.is_used
    return nothing if is_dropped.all() else is_dropped
