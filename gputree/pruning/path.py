"""Cost-complexity pruning: the weakest link goes first, again and again, until one node is left."""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.records import NONE, Array, Record, record
from gputree.jit import compiled, inlined
from gputree.nodes import LEAF, parents_of
from gputree.tree import SMALLEST_VARIANCE, Tree

NO_COSTS = "the targets' variance overflows or vanishes. Rescale y."

# `weakest` is the split in this node's subtree that saves the least cost per leaf: its `alpha`.
_LINK = record(
    cost="f8", leaf_cost="f8", alpha="f8", weakest="i4", n_leaves="i4", parent="i4", right="i4"
)


class Path(NamedTuple):
    """Step 0 is the whole tree, and each later step makes a leaf of one split."""

    alphas: np.ndarray  # [step]: the price of a leaf from which the step pays
    costs: np.ndarray  # [step]: of all leaves after it
    steps: np.ndarray  # [node]: the step that ends its being a split; 0 for a leaf

    def step_at(self, alphas: Array) -> Array:
        """The last step that pays at each price. Rounding can make a later alpha a little lower."""
        return np.searchsorted(np.maximum.accumulate(self.alphas), alphas, side="right") - 1


def has_costs(tree: Tree) -> bool:
    return (
        tree.node_count == 1
        or tree.max_n_classes > 1
        or SMALLEST_VARIANCE < tree.impurity[0] < 1e290
    )


def impurity_costs(tree: Tree) -> np.ndarray:
    weights = tree.weighted_n_node_samples
    weights = np.ldexp(weights, -np.frexp(weights[0])[1])  # exact, and no product overflows
    return weights * tree.impurity / weights[0]


def misclassification_costs(tree: Tree) -> np.ndarray:
    weights = tree.weighted_n_node_samples
    return weights / weights[0] * (1 - tree.value.max(axis=2)).mean(axis=1)


def weakest_links(tree: Tree, costs: np.ndarray) -> Path:
    """Each step updates one node's ancestors, so the time is that of nodes × depth."""
    if not has_costs(tree):
        raise ValueError(f"The tree cannot be pruned: {NO_COSTS}")
    links = np.zeros(tree.node_count, _LINK)
    links["cost"], links["parent"], links["right"] = (
        costs,
        parents_of(tree.nodes),
        tree.children_right,
    )
    alphas, totals = np.zeros((2, tree.n_leaves))
    steps = np.zeros(tree.node_count, np.int64)
    count = _prune_all(links, alphas, totals, steps)
    return Path(alphas[:count], totals[:count], steps)


def totals_along(tree: Tree, path: Path, amounts: np.ndarray) -> np.ndarray:
    """The sum of the leaves' amounts after each step."""
    splits = np.flatnonzero(path.steps)
    changes = amounts[splits + 1] + amounts[tree.children_right[splits]] - amounts[splits]
    by_step = np.bincount(path.steps[splits] - 1, changes, len(path.alphas))
    return amounts[0] + np.cumsum(by_step[::-1])[::-1]


@inlined
def _elect(links: Array, node: int, link: Record) -> None:
    """On a tie the lowest node wins."""
    alpha, weakest = (link.cost - link.leaf_cost) / (link.n_leaves - 1), np.int32(node)
    left, right = links[at(node + 1)], links[at(link.right)]
    weakest, alpha = (left.weakest if left.alpha < alpha else weakest), min(alpha, left.alpha)
    link.weakest, link.alpha = (
        (right.weakest if right.alpha < alpha else weakest),
        min(alpha, right.alpha),
    )


@compiled
def _prune_all(links: Array, alphas: Array, totals: Array, steps: Array) -> int:
    # Costs are added in scikit-learn's order, so that rounding breaks ties as it does there.
    for leaf in links:
        if leaf.right == LEAF:
            leaf.alpha, leaf.leaf_cost, ancestor = np.inf, leaf.cost, leaf.parent
            while ancestor != NONE:
                link = links[at(ancestor)]
                link.leaf_cost += leaf.cost
                link.n_leaves += 1
                ancestor = link.parent
    for node in range(len(links) - 1, -1, -1):
        if links[node].right != LEAF:
            _elect(links, node, links[node])
    totals[0], count = links[0].leaf_cost, 1
    while links[0].alpha < np.inf:
        alphas[count], steps[links[0].weakest] = max(0.0, links[0].alpha), count
        pruned = links[links[0].weakest]
        added, n_lost = pruned.cost - pruned.leaf_cost, pruned.n_leaves - 1
        pruned.alpha, pruned.leaf_cost, ancestor = np.inf, pruned.cost, pruned.parent
        while ancestor != NONE:
            link = links[at(ancestor)]
            link.leaf_cost += added
            link.n_leaves -= n_lost
            _elect(links, ancestor, link)
            ancestor = link.parent
        totals[count] = links[0].leaf_cost
        count += 1
    for node in range(1, len(links)):
        if links[node].right != LEAF and steps[node] == 0:  # it went with an ancestor
            steps[node] = steps[links[node].parent]
    return count
