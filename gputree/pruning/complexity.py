"""A tree's sizes along its pruning path, as rpart's complexity table, and the choice among them."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from sklearn.utils import Bunch

from gputree.pruning.cutting import cut_back
from gputree.pruning.losses import HeldOut, is_regression, node_losses
from gputree.pruning.path import (
    impurity_costs,
    misclassification_costs,
    totals_along,
    weakest_links,
)
from gputree.tree import Tree

_TOLERANCE = 1e-9  # alphas or errors this close differ only by rounding
_NOTHING = 1e-14  # of the root's cost
_LEAST_ALPHA = np.finfo(float).tiny  # since an alpha of zero means no pruning


class Complexity:
    """With `by_error`, the cost is the training error, and alphas count in the root's."""

    def __init__(self, tree: Tree, criterion: int, by_error: bool) -> None:
        self.tree, self._criterion, self._by_error = tree, criterion, by_error
        costs = self._errors if by_error else impurity_costs(tree)
        self._root_cost = float(costs[0]) or 1.0
        self._unit = self._root_cost if by_error else 1.0
        self._path = weakest_links(tree, costs)

    @cached_property
    def _errors(self) -> np.ndarray:
        if is_regression(self._criterion):
            return impurity_costs(self.tree)
        return misclassification_costs(self.tree)

    def path(self) -> Bunch:
        return Bunch(
            ccp_alphas=self._path.alphas / self._unit, impurities=self._path.costs / self._unit
        )

    def pruned(self, alpha: float) -> Tree:
        if self._by_error:  # errors are whole rows, so an alpha often ties with the limit
            alpha = (alpha * (1 + _TOLERANCE) + _NOTHING) * self._unit
        return cut_back(self.tree, self._path.steps <= self._path.step_at(alpha))

    def table(self, least_alpha: float = 0.0) -> Bunch:
        """A row for each size that some alpha gives, from the root alone to the whole tree."""
        alphas = np.maximum.accumulate(self._path.alphas)
        alphas[1:] = np.maximum(alphas[1:], _LEAST_ALPHA)
        is_last = (
            np.diff(alphas, append=np.inf)
            > alphas * _TOLERANCE + _NOTHING * self._root_cost * self._by_error
        )
        steps = np.flatnonzero(is_last)[::-1]
        alphas = np.maximum(alphas[steps] / self._unit, least_alpha)
        n_leaves = totals_along(self.tree, self._path, np.ones(self.tree.node_count))[steps]
        errors = totals_along(self.tree, self._path, self._errors)[steps] / (self._errors[0] or 1.0)
        return Bunch(
            alpha=alphas,
            cp=alphas * (self._unit / self._root_cost),
            n_splits=n_leaves.astype(int) - 1,
            rel_error=np.where(errors > _NOTHING, errors, 0.0),
        )

    def cross_validated(self, folds: Iterable[tuple[Tree, HeldOut]]) -> Bunch:
        """The table with held-out errors. Each fold's tree is pruned amid each row's alphas."""
        table = self.table()
        roots = np.sqrt(table.alpha * self._unit)
        typical = np.append(np.inf, roots[1:] * roots[:-1])
        sums, weight, n_rows = np.zeros((2, len(typical))), 0.0, 0
        for tree, rows in folds:
            path = Complexity(tree, self._criterion, self._by_error)._path
            steps = path.step_at(typical)
            # In units of the root's error, squared losses neither overflow nor vanish.
            scaled = rows._replace(weights=rows.weights / (self._errors[0] or 1.0))
            for total, losses in zip(sums, node_losses(tree, self._criterion, scaled), strict=True):
                total += totals_along(tree, path, losses)[steps]
            weight += rows.weights.sum()
            n_rows += int(np.count_nonzero(rows.weights))
        scale = weight or 1.0
        table.xerror = np.maximum(sums[0], 0) / scale
        table.xstd = np.sqrt(np.maximum(sums[1] - sums[0] ** 2 / max(n_rows, 1), 0)) / scale
        return table


def chosen_alpha(table: Bunch, rule: str) -> float:
    """The alpha of the smallest tree at the least held-out error, or within one `xstd` of it."""
    best = table.xerror.argmin()
    limit = table.xerror[best] + table.xstd[best] * (rule == "1se") + _TOLERANCE
    return float(table.alpha[np.argmax(table.xerror <= limit)])
