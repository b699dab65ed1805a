"""A fit from the first split to the pruned tree, with the folds that may choose its size."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch, check_random_state

from gputree.cpu.taking import take_rows
from gputree.devices import array_module, is_on_gpu, to_host
from gputree.estimators.problem import Problem
from gputree.pruning.complexity import Complexity, chosen_alpha
from gputree.pruning.losses import HeldOut
from gputree.training import Trainer, train
from gputree.tree import Tree

Fold = tuple[np.ndarray, np.ndarray]  # training rows and held-out rows


class Sized(NamedTuple):
    tree: Tree
    alpha: float
    table: Bunch | None  # if cross-validation chose the size


def grow_and_prune(problem: Problem, prunes: bool) -> tuple[Sized, str]:
    """Also returns the device that grew the trees."""
    model = problem.model
    folds = _folds(problem) if prunes and isinstance(model.ccp_alpha, str) else []

    def job(trainer: Trainer) -> Sized:
        tree, by_error = problem.grow(trainer), model.ccp_cost == "error"
        if not prunes or (model.ccp_alpha == 0 and not by_error):
            return Sized(tree, 0.0, None)
        complexity, alpha, table = (
            Complexity(tree, problem.criterion, by_error),
            model.ccp_alpha,
            None,
        )
        if isinstance(alpha, str):
            table = complexity.cross_validated(_fold_trees(problem, trainer, folds))
            alpha = chosen_alpha(table, alpha)
        return Sized(complexity.pruned(alpha), float(alpha), table)

    return train(job, problem.X, problem.criterion, 1 + len(folds), model.device, model.n_jobs)


def _fold_trees(
    problem: Problem, trainer: Trainer, folds: list[Fold]
) -> Iterator[tuple[Tree, HeldOut]]:
    X, targets = trainer.X, problem.targets
    values = to_host(targets.values).reshape(-1, targets.n_outputs)
    weights = np.ones(len(values)) if targets.weights is None else to_host(targets.weights)
    weights = weights / weights.max()  # so that squared losses do not overflow
    for training, held_out in folds:
        tree = problem.grow(trainer, training)
        rows = take_rows(X, array_module(X).asarray(held_out))
        leaves = to_host(tree.look_up(rows, is_on_gpu(X), (), problem.model.n_jobs))
        yield tree, HeldOut(leaves, values[held_out], weights[held_out])


def _folds(problem: Problem) -> list[Fold]:
    """Of the rows that have weight."""
    model, targets, n_rows = problem.model, problem.targets, problem.X.shape[0]
    has_weight = np.ones(n_rows, bool) if targets.weights is None else to_host(targets.weights) > 0
    values, rows = to_host(targets.values), np.flatnonzero(has_weight)
    if isinstance(model.ccp_cv, Integral):
        # Shuffled, since tables are often sorted, and then dealt out class by class.
        dealt = check_random_state(model.random_state or 0).permutation(len(rows))
        if targets.classes and targets.n_outputs == 1:
            dealt = dealt[np.argsort(values[rows[dealt]].astype(np.uint16), kind="stable")]
        n_folds, fold_of = min(int(model.ccp_cv), len(rows)), np.empty(len(rows), np.intp)
        fold_of[dealt] = np.arange(len(rows)) % n_folds
        return [
            (rows[fold_of != fold], rows[fold_of == fold])
            for fold in range(n_folds)
            if len(rows) > 1
        ]
    splitter = model.ccp_cv
    pairs = (
        splitter.split(np.empty((n_rows, 0)), values) if hasattr(splitter, "split") else splitter
    )
    folds = [
        (_checked(training, has_weight), _checked(held_out, has_weight))
        for training, held_out in pairs
    ]
    if not folds:
        raise ValueError("ccp_cv gave no folds.")
    return folds


def _checked(given: Any, has_weight: np.ndarray) -> np.ndarray:
    try:
        rows = np.arange(len(has_weight))[np.asarray(given)]
    except IndexError as error:
        raise ValueError(f"A fold of ccp_cv does not index the rows of X: {error}.") from None
    rows = rows[has_weight[rows]]
    if not len(rows) or len(np.unique(rows)) < len(rows):
        raise ValueError(
            "Each side of a fold of ccp_cv needs rows that have weight, and each row once."
        )
    return rows
