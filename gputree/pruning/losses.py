"""What each node would lose on held-out rows, if it were a leaf."""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.records import ABSOLUTE_ERROR, NONE, POISSON, SQUARED_ERROR, Array
from gputree.grow.statistics import half_deviance
from gputree.jit import compiled, inlined
from gputree.tree import Tree


class HeldOut(NamedTuple):
    leaves: np.ndarray
    targets: np.ndarray  # [row, output]: values or class numbers
    weights: np.ndarray


def is_regression(criterion: int) -> bool:
    return criterion in (SQUARED_ERROR, POISSON, ABSOLUTE_ERROR)


def node_losses(tree: Tree, criterion: int, rows: HeldOut) -> tuple[np.ndarray, np.ndarray]:
    """The sum of the rows' weighted losses in each node, and the sum of their squares.

    A class is right or wrong. In regression the loss is the criterion's own.
    """
    predictions = tree.value[:, :, 0] if is_regression(criterion) else tree.best_class
    sums = np.zeros((tree.node_count, 2))
    rows = HeldOut(rows.leaves, *(np.array(array, float, order="C") for array in rows[1:]))
    _add_losses(criterion, tree.parents, np.array(predictions, float), rows, sums)
    return sums[:, 0], sums[:, 1]


@inlined
def _loss(criterion: int, target: float, prediction: float) -> float:
    if criterion == SQUARED_ERROR:
        return (target - prediction) ** 2
    if criterion == POISSON:
        return half_deviance(target, prediction)
    return abs(target - prediction) if criterion == ABSOLUTE_ERROR else 1.0 * (target != prediction)


@compiled
def _add_losses(
    criterion: int, parents: Array, predictions: Array, rows: HeldOut, sums: Array
) -> None:
    n_outputs = predictions.shape[1]
    for row, node in enumerate(rows.leaves):
        weight = rows.weights[row] / n_outputs
        while node != NONE and weight > 0.0:
            loss = 0.0
            for output in range(n_outputs):
                loss += weight * _loss(
                    criterion, rows.targets[row, output], predictions[at(node), output]
                )
            sums[at(node), 0] += loss
            sums[at(node), 1] += loss * loss
            node = parents[at(node)]
