"""The trees or rule sets of one model: C5.0's boosting, and the shares that they give together."""

import math
from typing import Any, NamedTuple

import numpy as np

from gputree.classic.learner import Learner
from gputree.devices import cuda_runtime, to_host
from gputree.engine.classic.records import Method
from gputree.engine.records import ROUTE, Array, join_records
from gputree.pruning.raising import Rows
from gputree.pruning.training_errors import prune_to_size
from gputree.rules.book import RuleBook
from gputree.rules.making import Style, make_rules
from gputree.tables.codings import Schema
from gputree.tree import Tree, needed_schema

_FEWEST_ERRORS = 0.1  # cases
# Later trees would fit the heavy rows' noise, so they get this share of the first one's leaves.
_LATER_SIZE = 0.8
_FEWEST_LEAVES = 3


class Member(NamedTuple):
    tree: Tree
    book: RuleBook | None  # which then predicts in the tree's place

    def shares(self, X: Any, on_gpu: bool, n_jobs: int | None) -> Array:
        if self.book:
            shares = self.book.shares(to_host(X), n_jobs)
            return cuda_runtime().cupy.asarray(shares) if on_gpu else shares
        return self.tree.blend(X, on_gpu, n_jobs)[1]


def joint_shares(members: list[Member], X: Any, on_gpu: bool, n_jobs: int | None) -> Array:
    total = members[0].shares(X, on_gpu, n_jobs)
    for member in members[1:]:
        total += member.shares(X, on_gpu, n_jobs)
    return total / len(members) if len(members) > 1 else total


def learn_members(
    learner: Learner, rows: Rows, method: Method, style: Style | None, n_trials: int
) -> list[Member]:
    """Each trial after the first gives more weight to the rows that the last one got wrong."""
    members, current = list[Member](), rows
    while True:
        grown = learner.grown(current, method)
        tree, book = learner.pruned(grown, current), None
        if members:
            size = max(_FEWEST_LEAVES, math.ceil(_LATER_SIZE * members[0].tree.n_leaves))
            tree = prune_to_size(tree, size)
        if style:
            source = grown if style.is_ordered else tree
            book = make_rules(source, learner.table, current, style, learner.workers)
        member = Member(tree, book)
        if n_trials == 1:
            return [member]
        shares = member.shares(learner.X, False, learner.workers.n_threads)
        is_wrong = shares.argmax(axis=1)[rows.numbers] != rows.labels
        wrong, whole = current.weights[is_wrong].sum(), current.weights.sum()
        if wrong < whole / 2 or not members:
            members.append(member)
        if len(members) == n_trials or not _FEWEST_ERRORS <= wrong < whole / 2:
            return members
        # Half way to AdaBoost's even weights, and by adding, so that noisy rows do not take over.
        moved, first_weights = (whole - 2 * wrong) / 4, rows.weights * is_wrong
        raised = current.weights + moved * (first_weights / first_weights.sum())
        lowered = current.weights * (1 - moved / (whole - wrong))
        current = rows._replace(weights=np.where(is_wrong, raised, lowered))


def finished(learner: Learner, members: list[Member], rows: Rows, schema: Schema) -> list[Member]:
    """With thresholds that are training values, and as much of the schema as they need."""
    conditions = [member.book.conditions.records for member in members if member.book]
    parts = [member.tree.nodes.routes for member in members]
    for own in conditions:
        parts.append(np.zeros(len(own), ROUTE))
        parts[-1]["feature"], parts[-1]["threshold"] = own["feature"], own["threshold"]
    tests = join_records(parts, ROUTE)
    learner.lower_thresholds(tests, rows)
    schema = schema and needed_schema(tests, schema)
    parts = np.split(tests, np.cumsum([len(part) for part in parts])[:-1])
    for own, part in zip(conditions, parts[len(members) :], strict=True):
        own["threshold"] = part["threshold"]
    return [
        Member(tree.with_routes(routes.copy(), schema), book)
        for (tree, book), routes in zip(members, parts, strict=False)
    ]
