"""A tree's arrays, and what follows from their depth-first order."""

from typing import NamedTuple

import numpy as np

from gputree.engine.records import ROUTE, Array
from gputree.jit import compiled

LEAF = -1  # a leaf's children
UNDEFINED = -2  # a leaf's feature and threshold


class Nodes(NamedTuple):
    """One element per node, depth first: a node's first child follows it."""

    routes: np.ndarray  # ROUTE records
    missing_left: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    impurities: np.ndarray
    values: np.ndarray  # [node, output, class] shares, or [node, output, 0] predictions


def blank_nodes(count: int, n_outputs: int, width: int) -> Nodes:
    return Nodes(
        routes=np.empty(count, ROUTE),
        missing_left=np.zeros(count, np.uint8),
        sizes=np.empty(count, np.int32),
        weights=np.empty(count),
        impurities=np.empty(count),
        values=np.zeros((count, n_outputs, width)),
    )


def first_entries(nodes: Nodes) -> np.ndarray:
    """Where each node's rows start when the leaves' rows are laid end to end."""
    leaf_sizes = np.where(nodes.routes["right"] == LEAF, nodes.sizes, 0)
    return np.cumsum(leaf_sizes) - leaf_sizes


def sums_from_root(parents: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Each node's integer amount, plus those of all its ancestors."""
    sums = amounts.astype(np.int64)
    _add_ancestors(parents, sums)
    return sums


@compiled
def _add_ancestors(parents: Array, sums: Array) -> None:
    for node in range(1, len(sums)):
        sums[node] += sums[parents[node]]


def sums_to_root(parents: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Each node's row of amounts, plus those of all its descendants."""
    sums = np.array(amounts, float, order="C")
    _add_descendants(parents, sums)
    return sums


@compiled
def _add_descendants(parents: Array, sums: Array) -> None:
    for node in range(len(sums) - 1, 0, -1):
        for column in range(sums.shape[1]):
            sums[parents[node], column] += sums[node, column]


def paths_to(parents: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes from the root to each leaf, end to end, and the borders between the paths."""
    lengths = sums_from_root(parents, np.ones(len(parents)))[leaves]
    borders = np.append(0, np.cumsum(lengths))
    steps = np.empty(borders[-1], np.int32)
    _climb(parents, leaves, borders, steps)
    return steps, borders


@compiled
def _climb(parents: Array, leaves: Array, borders: Array, steps: Array) -> None:
    for row, node in enumerate(leaves):
        for place in range(borders[row + 1] - 1, borders[row] - 1, -1):
            steps[place], node = node, parents[node]
