"""Cost-complexity pruning: the weakest link goes first, again and again, until one node is left."""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, wide
from gputree.engine.records import Array, record
from gputree.jit import compiled
from gputree.nodes import LEAF
from gputree.tree import SMALLEST_VARIANCE, Tree

NO_COSTS = "the targets' variance overflows or vanishes. Rescale y."

# A split becomes a leaf: the cost that it had saved for each leaf, and what its ancestors feel.
_STEP = record(alpha="f8", added_cost="f8", lost_leaves="i4", node="i4")
_N_LEAVES, _N_STEPS = range(2)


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
    """A subtree's steps are its children's, merged, until its own root is the weakest link.

    That takes the time of a merge sort: steps × depth, in order through memory.
    """
    if not has_costs(tree):
        raise ValueError(f"The tree cannot be pruned: {NO_COSTS}")
    rights = tree.children_right.astype(np.int64)
    found, spare = np.zeros((2, tree.n_leaves), _STEP)
    notes = np.empty((tree.node_count, 2), np.int32)
    whole_cost = _merge_steps(
        rights, costs, np.empty(tree.node_count), costs[rights == LEAF], notes, found, spare
    )
    found, steps = found[: notes[0, _N_STEPS]], np.zeros(tree.node_count, np.int64)
    steps[found["node"]] = np.arange(1, len(found) + 1)
    _inherit_steps(rights, steps)
    alphas = np.append(0.0, np.maximum(found["alpha"], 0))
    return Path(alphas, np.cumsum(np.append(whole_cost, found["added_cost"])), steps)


def totals_along(tree: Tree, path: Path, amounts: np.ndarray) -> np.ndarray:
    """The sum of the leaves' amounts after each step."""
    splits = np.flatnonzero(path.steps)
    changes = amounts[splits + 1] + amounts[tree.children_right[splits]] - amounts[splits]
    by_step = np.bincount(path.steps[splits] - 1, changes, len(path.alphas))
    return amounts[0] + np.cumsum(by_step[::-1])[::-1]


@compiled
def _merge_steps(
    rights: Array,
    costs: Array,
    sums: Array,
    leaf_costs: Array,
    notes: Array,
    steps: Array,
    spare: Array,
) -> float:
    """Leaves the root's steps in `steps`, which is a stack of lists. Returns its leaves' cost.

    Costs are added in scikit-learn's order, so that rounding breaks ties as it does there.
    """
    top, first_leaf = 0, len(leaf_costs)
    for node in range(len(rights) - 1, -1, -1):
        if rights[node] == LEAF:
            sums[node], notes[node, _N_LEAVES], notes[node, _N_STEPS] = costs[node], 1, 0
            first_leaf -= 1
            continue
        left, right = notes[node + 1], notes[rights[node]]
        cost, n_leaves = sums[node + 1], wide(left[_N_LEAVES]) + right[_N_LEAVES]
        for leaf in range(first_leaf + left[_N_LEAVES], first_leaf + n_leaves):
            cost += leaf_costs[at(leaf)]
        sums[node], notes[node, _N_LEAVES] = cost, n_leaves
        on_left, end, on_right = top - left[_N_STEPS], top, 0
        top = start = on_left - right[_N_STEPS]
        for index in range(right[_N_STEPS]):
            spare[index] = steps[at(start + index)]
        steps[end].alpha = spare[right[_N_STEPS]].alpha = np.inf
        while True:
            alpha = (costs[node] - cost) / (n_leaves - 1)
            is_right = spare[at(on_right)].alpha < steps[at(on_left)].alpha
            step = spare[at(on_right)] if is_right else steps[at(on_left)]
            if not step.alpha < alpha:  # on a tie the lowest node goes first
                break
            cost, n_leaves = cost + step.added_cost, n_leaves - step.lost_leaves
            steps[at(top)] = step
            top, on_left, on_right = top + 1, on_left + 1 - is_right, on_right + is_right
        own = steps[top]
        own.alpha = alpha
        own.added_cost = costs[node] - cost
        own.lost_leaves = n_leaves - 1
        own.node = node
        top += 1
        notes[node, _N_STEPS] = top - start
    return sums[0]


@compiled
def _inherit_steps(rights: Array, steps: Array) -> None:
    """A split that has no step of its own goes with its parent."""
    for node, right in enumerate(rights):
        if right != LEAF:
            for child in (node + 1, right):
                if rights[child] != LEAF and steps[child] == 0:
                    steps[child] = steps[node]
