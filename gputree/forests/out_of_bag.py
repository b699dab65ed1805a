"""Predictions for a forest's training rows, from the trees that left them out."""

import warnings
from typing import Any

import numpy as np

from gputree.cpu.taking import take_rows
from gputree.devices import array_module, is_on_gpu, to_host
from gputree.forests.forest import Forest
from gputree.grove import add_up


def out_of_bag_means(forest: Forest, table: Any, n_jobs: int | None) -> np.ndarray:
    """`[row, output, class]`."""
    grove, n_rows, xp = forest.grove, table.shape[0], array_module(table)
    sums, n_trees = grove.start_sums(n_rows, is_on_gpu(table)), xp.zeros(n_rows)
    for number, (fit, state) in enumerate(forest.origins()):
        if fit.bootstrap is None or fit.n_rows != n_rows or not len(fit.bootstrap.cumulative):
            raise ValueError(
                "oob_score needs every tree to have drawn from the same rows, but those of an "
                "earlier warm start did not."
            )
        rows = xp.flatnonzero(fit.bootstrap.urn(xp).counts(state) < 1)
        if len(rows):
            own = sums[rows]
            add_up(grove.part(number, number + 1), take_rows(table, rows), own, n_jobs)
            sums[rows], n_trees[rows] = own, n_trees[rows] + 1
    if not n_trees.all():
        warnings.warn(
            "Some inputs do not have OOB scores, because every tree drew them. They count as "
            "predictions of zero. Use more trees.",
            stacklevel=5,
        )
    means = to_host(sums) / np.maximum(to_host(n_trees), 1)[:, None]
    return means.reshape(n_rows, len(forest.n_classes), -1)
