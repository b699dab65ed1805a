"""Leaves of the pinball loss, which take a quantile of their residuals for a Newton step."""

from operator import attrgetter
from typing import Any

import numpy as np

from gputree.devices import array_module, to_host
from gputree.engine.boost.nodes import bound_children
from gputree.engine.boost.records import Grown, Rules, Sample
from gputree.engine.pieces import starts_of
from gputree.engine.records import NONE, Array
from gputree.jit import compiled
from gputree.spread import is_spread, kept
from gputree.workers import Workers, spans_by

_TASK_ROWS = 1 << 15
_RANK_TOLERANCE = 1e-12  # a share of the weight that is the quantile but for rounding


def quantile_of(values: Array, weights: Array | None, share: float) -> float:
    """The value with the least pinball loss, or the middle of two. `weights` are whole numbers."""
    if is_spread(values):
        return _spread_quantiles(values, weights, None, 1, share).item()
    xp = array_module(values)
    if weights is None:
        ordered, ranks = xp.sort(values), _bounds(len(values), share).astype(int)
    else:
        order = xp.argsort(values)
        ordered, below = values[order], xp.cumsum(weights[order])
        ranks = to_host(xp.searchsorted(below, xp.asarray(_bounds(float(below[-1]), share))))
    return _between(*(float(ordered[min(rank, len(values) - 1)]) for rank in ranks.tolist()))


def _bounds(weight: Any, share: float) -> np.ndarray:
    return np.multiply.outer(share * weight, [1 - _RANK_TOLERANCE, 1 + _RANK_TOLERANCE])


def _between(lower: float, upper: float) -> float:
    return lower / 2 + upper / 2 + 0.0 if lower < upper else lower + 0.0


def _spread_quantiles(
    values: Array, weights: Array | None, groups: Array | None, n_groups: int, share: float
) -> np.ndarray:
    """`quantile_of` for each group, or 0 for one without rows."""
    from gputree.cluster.selection import Selection

    selection = Selection(values, weights, groups, n_groups)
    bounds = _bounds(selection.totals, share)
    wanted = np.floor(bounds) + 1 if weights is None else bounds
    found = selection.reaching(np.minimum(wanted, selection.totals[:, None]))
    return np.where(selection.totals > 0, [_between(*pair) for pair in found.tolist()], 0.0)


def refit_leaves(
    rules: Rules,
    features: np.ndarray,
    sample: Sample,
    weights: Array | None,
    tree: Grown,
    workers: Workers,
) -> None:
    """Replace the tree's amounts, and add them to the predictions."""
    nodes, residuals = tree.nodes, kept(_residuals, sample)
    leaves = kept(attrgetter("leaves"), sample)
    if is_spread(sample):
        nodes["value"] = _spread_quantiles(residuals, weights, leaves, len(nodes), rules.quantile)
    else:
        nodes["value"] = _quantiles(residuals, weights, leaves, len(nodes), rules.quantile, workers)
    if features["direction"].any():
        _restore_order(features, nodes, tree.cuts)
    tree.amounts[:] = nodes["value"] * rules.learning_rate
    kept(_add_amounts, sample, tree.amounts)


@np.errstate(all="ignore")
def _residuals(sample: Sample) -> Array:
    return sample.targets - sample.raws[0]


@np.errstate(all="ignore")
def _add_amounts(sample: Sample, amounts: np.ndarray) -> None:
    raws = sample.raws[0]
    raws += array_module(raws).asarray(np.tile(amounts, 2))[sample.leaves]


def _quantiles(
    values: Array,
    weights: Array | None,
    leaves: Array,
    n_nodes: int,
    share: float,
    workers: Workers,
) -> np.ndarray:
    xp = array_module(values)
    # A stable sort of 16-bit integers is a radix sort.
    order = xp.argsort(
        leaves.astype(np.uint16) if 2 * n_nodes <= 1 << 16 else leaves, kind="stable"
    )
    sizes = to_host(xp.bincount(leaves, minlength=n_nodes))[:n_nodes]
    starts, found = starts_of(sizes), np.zeros(n_nodes)

    def refit(span: slice) -> None:
        for leaf in (span.start + np.flatnonzero(sizes[span])).tolist():
            rows = order[int(starts[leaf]) : int(starts[leaf] + sizes[leaf])]
            found[leaf] = quantile_of(
                values[rows], None if weights is None else weights[rows], share
            )

    # CuPy's current stream and device are the calling thread's.
    workers.run(refit, spans_by(starts // _TASK_ROWS) if xp is np else [slice(0, n_nodes)])
    return found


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
