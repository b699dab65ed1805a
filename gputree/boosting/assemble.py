"""From a grown tree's codes to thresholds and categories that prediction reads."""

import numpy as np

from gputree.engine.boost.gains import goes_left
from gputree.engine.boost.records import MISSING, Grown
from gputree.engine.records import NONE, ROUTE, Array
from gputree.engine.routing import Ensemble, Subsets
from gputree.jit import compiled
from gputree.nodes import UNDEFINED


def assemble(
    trees: list[Grown], features: np.ndarray, edges: np.ndarray, n_labels: int
) -> Ensemble:
    """The trees of whole rounds, each adding to its label's channel."""
    room = sum(len(tree.nodes) for tree in trees)
    routes, missing_left = np.empty(room, ROUTE), np.zeros(room, np.uint8)
    starts, roots = np.zeros(room + 1, np.int64), [0]
    most_listed = int((features["n_codes"] * features["is_categorical"]).max())
    categories = np.empty(room // 2 * most_listed, np.float32)
    for number, tree in enumerate(trees):
        own = routes[roots[-1] :], missing_left[roots[-1] :], starts[roots[-1] :], categories
        stack = np.empty((len(tree.nodes), 2), np.int64)
        roots.append(roots[-1] + _lay_out(*tree, features, edges, number % n_labels, stack, *own))
    count = roots[-1]
    subsets = (
        Subsets(starts[: count + 1], categories[: starts[count]].copy()) if starts[count] else ()
    )
    return Ensemble(
        routes[:count], missing_left[:count], subsets, np.array(roots), np.zeros((1, n_labels))
    )


@compiled
def _lay_out(
    nodes: Array,
    cuts: Array,
    amounts: Array,
    features: Array,
    edges: Array,
    label: int,
    stack: Array,
    routes: Array,
    missing_left: Array,
    starts: Array,
    categories: Array,
) -> int:
    """Depth first. A node waits on the stack with the route whose right child it is."""
    stack[0, 0], stack[0, 1], n_waiting, count = 0, NONE, 1, 0
    while n_waiting:
        n_waiting -= 1
        number, above = stack[n_waiting, 0], stack[n_waiting, 1]
        route, cut, children = routes[count], cuts[number], nodes[number].children
        if above != NONE:
            routes[above].right = count
        listed = starts[count]
        route.threshold, route.feature, route.right = amounts[number], UNDEFINED, label
        if children != NONE:
            route.feature, missing_left[count] = cut.feature, goes_left(cut, MISSING)
            route.threshold = edges[cut.feature, cut.code] if cut.code < MISSING - 1 else np.inf
            if features[cut.feature].is_categorical:
                route.threshold = np.nan
                for code in range(features[cut.feature].n_codes):
                    if goes_left(cut, code) != missing_left[count]:
                        categories[listed], listed = code, listed + 1
            stack[n_waiting, 0], stack[n_waiting, 1] = children + 1, count
            stack[n_waiting + 1, 0], stack[n_waiting + 1, 1] = children, NONE
            n_waiting += 2
        count += 1
        starts[count] = listed
    return count
