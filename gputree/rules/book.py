"""A fitted rule set as plain arrays, and the class shares that it gives."""

from typing import Any

import numpy as np
from scipy import sparse

from gputree.engine.records import record
from gputree.engine.table import as_table
from gputree.rules.firing import features_of, fire
from gputree.rules.masks import Conditions
from gputree.tree import FORMAT, refuse_newer
from gputree.workers import Workers, spans_of, thread_count

# `vote` is the confidence among rows that are weighted by their costs.
RULE = record(label="i8", cover="f8", errors="f8", confidence="f8", lift="f8", vote="f8")
_BATCH_ROWS = 1 << 16


class RuleBook:
    """The last of `rules` is the default, which has no conditions and counts when none fires."""

    def __init__(
        self,
        rules: np.ndarray,
        conditions: Conditions,
        borders: np.ndarray,
        n_classes: int,
        is_ordered: bool,
    ) -> None:
        self.rules, self.conditions, self.borders = rules, conditions, borders
        self.n_classes, self.is_ordered = n_classes, is_ordered

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "conditions": tuple(self.conditions), "format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        refuse_newer(state)
        vars(self).update(state, conditions=Conditions(*state["conditions"]))
        del vars(self)["format"]

    def is_used(self, n_features: int) -> np.ndarray:
        return features_of(self.conditions, n_features)

    def fired(self, X: Any, n_jobs: int | None, span: slice = slice(None)) -> Any:
        """A boolean `[row, rule]` CSR array, for some rows of an encoded host table."""
        rows = np.arange(*span.indices(X.shape[0]), dtype=np.int32)
        with Workers(thread_count(n_jobs)) as workers:
            return fire(self.conditions, self.borders, as_table(X), rows, X.shape[1], workers)

    def shares(self, X: Any, n_jobs: int | None) -> np.ndarray:
        shares = np.empty((X.shape[0], self.n_classes))
        for span in spans_of(len(shares), _BATCH_ROWS):
            shares[span] = self._count_votes(self.fired(X, n_jobs, span))
        return shares

    def _count_votes(self, fired: Any) -> np.ndarray:
        is_silent, (rows, rules) = np.diff(fired.indptr) == 0, fired.tocoo().coords
        if self.is_ordered:
            rows, rules = np.flatnonzero(~is_silent), rules[fired.indptr[:-1][~is_silent]]
        rows = np.append(rows, np.flatnonzero(is_silent))
        voters = self.rules[np.append(rules, np.full(np.count_nonzero(is_silent), -1))]
        shape = len(is_silent), self.n_classes
        votes = sparse.coo_array((voters["vote"], (rows, voters["label"])), shape).toarray()
        # The voters' doubts go to all classes alike. That keeps the winner, and gives a lone
        # voter's class about its confidence.
        votes += np.bincount(rows, 1 - voters["vote"], len(votes))[:, None] / (shape[1] - 1)
        return votes / votes.sum(axis=1, keepdims=True)
