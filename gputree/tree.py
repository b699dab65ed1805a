"""A fitted tree: flat host arrays that know no device, shown under scikit-learn's names."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gputree.engine.records import ROUTE, read_only

FORMAT = 1  # of the pickled state
LEAF = -1  # a leaf's children
UNDEFINED = -2  # a leaf's feature and threshold


class Nodes(NamedTuple):
    """One element per node, depth first: a node's first child follows it."""

    routes: np.ndarray  # ROUTE records
    missing_left: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    impurities: np.ndarray
    values: np.ndarray  # [node, class] shares, or [node, 0] means


class Tree:
    """The arrays of `sklearn.tree._tree.Tree`, read-only because compiled code trusts them."""

    n_outputs = 1

    def __init__(self, nodes: Nodes, n_features: int, max_depth: int) -> None:
        self.nodes = Nodes(*map(read_only, nodes))
        self.n_features = n_features
        self.max_depth = max_depth

    def __getstate__(self) -> dict[str, Any]:
        # Plain arrays under scikit-learn's names, so that pickles outlive our own layout.
        return {"format": FORMAT, **{name: getattr(self, name) for name in _STORED}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError("This tree was stored by a newer gputree. Upgrade to open it.")
        routes = np.empty(len(state["feature"]), ROUTE)
        routes["threshold"], routes["feature"] = state["threshold"], state["feature"]
        routes["right"] = state["children_right"]
        nodes = Nodes(
            routes,
            state["missing_go_to_left"],
            state["n_node_samples"],
            state["weighted_n_node_samples"],
            state["impurity"],
            state["value"][:, 0],
        )
        Tree.__init__(self, nodes, state["n_features"], state["max_depth"])

    @property
    def node_count(self) -> int:
        return len(self.nodes.routes)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.children_right == LEAF))

    @property
    def max_n_classes(self) -> int:
        return self.nodes.values.shape[1]

    @property
    def n_classes(self) -> np.ndarray:
        return np.array([self.max_n_classes])

    @cached_property
    def children_left(self) -> np.ndarray:
        following = np.arange(1, self.node_count + 1, dtype=np.int32)
        return read_only(np.where(self.children_right == LEAF, LEAF, following))

    @property
    def children_right(self) -> np.ndarray:
        return self.nodes.routes["right"]

    @property
    def feature(self) -> np.ndarray:
        return self.nodes.routes["feature"]

    @property
    def threshold(self) -> np.ndarray:
        return self.nodes.routes["threshold"]

    @property
    def missing_go_to_left(self) -> np.ndarray:
        return self.nodes.missing_left

    @property
    def n_node_samples(self) -> np.ndarray:
        return self.nodes.sizes

    @property
    def weighted_n_node_samples(self) -> np.ndarray:
        return self.nodes.weights

    @property
    def impurity(self) -> np.ndarray:
        return self.nodes.impurities

    @property
    def value(self) -> np.ndarray:
        return self.nodes.values[:, None, :]

    @cached_property
    def best_class(self) -> np.ndarray:
        """Each node's most probable class number."""
        return self.nodes.values.argmax(axis=1).astype(np.min_scalar_type(self.max_n_classes))

    def with_classes(self, is_ours: np.ndarray) -> "Tree":
        """The same tree among more classes, of which `is_ours` marks those that it has."""
        values = np.zeros((self.node_count, len(is_ours)))
        values[:, is_ours] = self.nodes.values
        return Tree(self.nodes._replace(values=values), self.n_features, self.max_depth)

    def compute_feature_importances(self) -> np.ndarray:
        """Each feature's share of the tree's whole decrease in weighted impurity."""
        splits = np.flatnonzero(self.children_right != LEAF)
        left, right = splits + 1, self.children_right[splits]
        shares = self.nodes.weights / self.nodes.weights[0]
        if self.max_n_classes > 1:
            cost = shares * self.impurity
            decrease = np.maximum(0, cost[splits] - cost[left] - cost[right])
        else:  # from the means, because a variance overflows or vanishes long before they do
            distance = np.abs(self.nodes.values[left, 0] / 2 - self.nodes.values[right, 0] / 2)
            balance = self.nodes.weights[left] / self.nodes.weights[splits] * shares[right]
            decrease = balance * (distance / (distance.max(initial=0) or 1.0)) ** 2
        importances = np.bincount(self.feature[splits], decrease, self.n_features)
        return importances / (importances.sum() or 1.0)


_STORED = (
    "n_features",
    "max_depth",
    "children_right",
    "feature",
    "threshold",
    "missing_go_to_left",
    "n_node_samples",
    "weighted_n_node_samples",
    "impurity",
    "value",
)
