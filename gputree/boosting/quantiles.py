"""Leaves of the pinball loss, which take a quantile of their residuals for a Newton step."""

import numpy as np

from gputree.cpu.workers import Workers, spans_by
from gputree.devices import array_module, to_host
from gputree.engine.boost.nodes import bound_children
from gputree.engine.boost.records import Grown, Rules, Sample
from gputree.engine.pieces import starts_of
from gputree.engine.records import NONE, Array
from gputree.jit import compiled

_TASK_ROWS = 1 << 15
_RANK_TOLERANCE = 1e-12  # a share of the weight that is the quantile but for rounding


def quantile_of(values: Array, weights: Array | None, share: float) -> float:
    """The value with the least pinball loss, or the middle of two. `weights` are whole numbers."""
    xp = array_module(values)
    if weights is None:
        ordered, wanted = xp.sort(values), share * len(values)
        low, high = (int(wanted * (1 + sign * _RANK_TOLERANCE)) for sign in (-1, 1))
    else:
        order = xp.argsort(values)
        ordered, below = values[order], xp.cumsum(weights[order])
        wanted = share * float(below[-1])
        bounds = np.array([1 - _RANK_TOLERANCE, 1 + _RANK_TOLERANCE]) * wanted
        low, high = to_host(xp.searchsorted(below, xp.asarray(bounds))).tolist()
    lower, upper = (float(ordered[min(rank, len(values) - 1)]) for rank in (low, high))
    return lower / 2 + upper / 2 + 0.0 if lower < upper else lower + 0.0


def refit_leaves(
    rules: Rules,
    features: np.ndarray,
    sample: Sample,
    weights: Array | None,
    tree: Grown,
    workers: Workers,
) -> None:
    """Replace the tree's amounts, and add them to the predictions."""
    xp, nodes = array_module(sample.raws), tree.nodes
    # A stable sort of 16-bit integers is a radix sort.
    keys = sample.leaves.astype(np.uint16) if 2 * len(nodes) <= 1 << 16 else sample.leaves
    order, residuals = xp.argsort(keys, kind="stable"), sample.targets - sample.raws[0]
    sizes = to_host(xp.bincount(sample.leaves, minlength=len(nodes)))[: len(nodes)]
    starts, nodes["value"] = starts_of(sizes), 0.0

    def refit(span: slice) -> None:
        for leaf in (span.start + np.flatnonzero(sizes[span])).tolist():
            rows = order[int(starts[leaf]) : int(starts[leaf] + sizes[leaf])]
            own = None if weights is None else weights[rows]
            nodes["value"][leaf] = quantile_of(residuals[rows], own, rules.quantile)

    # CuPy's current stream and device are the calling thread's.
    workers.run(refit, spans_by(starts // _TASK_ROWS) if xp is np else [slice(0, len(nodes))])
    if features["direction"].any():
        _restore_order(features, nodes, tree.cuts)
    tree.amounts[:] = nodes["value"] * rules.learning_rate
    raws = sample.raws[0]
    raws += xp.asarray(np.tile(tree.amounts, 2))[sample.leaves]


@compiled
def _restore_order(features: Array, nodes: Array, cuts: Array) -> None:
    """Bound the new values as the old ones were, under splits that take their children's mean."""
    for number in range(len(nodes) - 1, -1, -1):
        node = nodes[number]
        if node.children != NONE:
            left, right = nodes[node.children], nodes[node.children + 1]
            node.value = left.size / node.size * left.value + right.size / node.size * right.value
    for number, node in enumerate(nodes):
        node.value = min(max(node.value, node.floor), node.ceiling)
        if node.children != NONE:
            bound_children(features[cuts[number].feature].direction, nodes, node)
