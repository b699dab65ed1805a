"""A fitted tree: flat host arrays that know no device, shown under scikit-learn's names."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from gputree import tables
from gputree.cpu import predict as cpu_predict
from gputree.devices import is_on_gpu, to_host
from gputree.engine.records import ROUTE, Array, read_only
from gputree.engine.routing import Subsets
from gputree.nodes import LEAF, Nodes, parents_of, paths_to, sums_from_root
from gputree.tables import levels
from gputree.tables.codings import Coding, Schema

FORMAT = 2  # of the pickled state
SMALLEST_VARIANCE = 1e-250  # below it, squares of distances vanish


def refuse_newer(state: dict[str, Any]) -> None:
    if state["format"] > FORMAT:
        raise ValueError("This model was stored by a newer gputree. Upgrade to open it.")


def look_up(routing: tuple, table: Any, on_gpu: bool, maps: tuple, n_jobs: int | None) -> Array:
    if not on_gpu:
        return cpu_predict.look_up(routing, table, maps, n_jobs)
    from gputree.kernels import predict as cuda_predict

    return cuda_predict.look_up(routing, table, maps)


class Tree:
    """The arrays of `sklearn.tree._tree.Tree`, read-only because compiled code trusts them."""

    def __init__(
        self,
        nodes: Nodes,
        n_features: int,
        max_depth: int,
        n_classes: Sequence[int] | np.ndarray,
        subsets: Any = (),
        schema: Schema = (),
    ) -> None:
        self.nodes = Nodes(*map(read_only, nodes))
        self.n_features, self.max_depth = n_features, max_depth
        self.n_classes = read_only(np.array(n_classes))
        self.subsets = Subsets(*map(read_only, subsets)) if len(subsets) else ()
        self.schema = schema

    def replace(self, **changes: Any) -> "Tree":
        names = "nodes", "n_features", "max_depth", "n_classes", "subsets", "schema"
        return Tree(**{**{name: getattr(self, name) for name in names}, **changes})

    def __getstate__(self) -> dict[str, Any]:
        # Plain arrays, mostly under scikit-learn's names, so that pickles outlive our own layout.
        return {
            "format": FORMAT,
            **{name: getattr(self, name) for name in _STORED},
            "threshold": self.nodes.routes["threshold"],
            "subsets": tuple(self.subsets),
            "schema": [coding._asdict() for coding in self.schema],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        refuse_newer(state)
        if state["format"] == 1:
            state = {**state, "n_classes": state["value"].shape[2:], "subsets": (), "schema": ()}
        routes = np.empty(len(state["feature"]), ROUTE)
        routes["threshold"], routes["feature"] = state["threshold"], state["feature"]
        routes["right"] = state["children_right"]
        nodes = Nodes(
            routes,
            state["missing_go_to_left"],
            state["n_node_samples"],
            state["weighted_n_node_samples"],
            state["impurity"],
            state["value"],
        )
        sizes = state["n_features"], state["max_depth"], state["n_classes"]
        schema = tuple(Coding(**fields) for fields in state["schema"])
        Tree.__init__(self, nodes, *sizes, state["subsets"], schema)

    @property
    def node_count(self) -> int:
        return len(self.nodes.routes)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return (self.node_count + 1) // 2

    @property
    def n_outputs(self) -> int:
        return self.nodes.values.shape[1]

    @property
    def max_n_classes(self) -> int:
        return self.nodes.values.shape[2]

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

    @cached_property
    def threshold(self) -> np.ndarray:
        """NaN where a split is a subset of categories. `cut` gives each in its column's type."""
        thresholds = self.nodes.routes["threshold"].copy()
        for feature, coding in enumerate(self.schema):
            if coding.levels is not None:
                own = (self.feature == feature) & np.isfinite(thresholds)
                thresholds[own] = coding.levels[thresholds[own].astype(np.intp)]
        return read_only(thresholds)

    @property
    def split_kind(self) -> np.ndarray:
        """-1 for a leaf, 0 for a threshold and 1 for a subset of categories."""
        return np.where(self.children_right == LEAF, -1, np.isnan(self.threshold)).astype(np.int8)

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
        return self.nodes.values

    @cached_property
    def best_class(self) -> np.ndarray:
        """`[node, output]`: the most probable class number."""
        return self.nodes.values.argmax(axis=2).astype(np.min_scalar_type(self.max_n_classes))

    @cached_property
    def is_used(self) -> np.ndarray:
        """Whether any split reads each feature."""
        return np.bincount(self.feature[self.feature >= 0], minlength=self.n_features) > 0

    def cut(self, node: int) -> Any:
        """A split's threshold in its column's own type, or its categories.

        Those are the ones that do not go where missing values do.
        """
        route = self.nodes.routes[node]
        if route["right"] == LEAF:
            raise ValueError(f"Node {node} is a leaf.")
        coding = self.schema[route["feature"]] if self.schema else tables.FLOATS
        if coding.categories is None:
            return coding.in_own_type(float(route["threshold"]))
        if np.isnan(route["threshold"]) and self.subsets:
            listed = self.subsets.categories[slice(*self.subsets.starts[node : node + 2])]
            return coding.categories[listed.astype(np.intp)]
        goes_left = np.arange(len(coding.categories)) <= route["threshold"]
        return coding.categories[goes_left != self.missing_go_to_left[node]]

    def look_up(self, table: Any, on_gpu: bool, maps: tuple, n_jobs: int | None) -> Array:
        """The leaves of an encoded table's rows, used as an index into each of `maps` in turn."""
        routing = self.nodes.routes, self.nodes.missing_left, self.subsets
        return look_up(routing, table, on_gpu, maps, n_jobs)

    def _look_up_raw(self, X: Any, *maps: np.ndarray) -> Array:
        source = tables.accept(X)
        if source.shape[1] != self.n_features:
            raise ValueError(f"X has {source.shape[1]} features, and the tree {self.n_features}.")
        table = tables.encode(source, self.schema, self.is_used, None)
        return self.look_up(table, is_on_gpu(X), maps, None)

    def apply(self, X: Any) -> Array:
        return self._look_up_raw(X)

    def predict(self, X: Any) -> Array:
        return self._look_up_raw(X, self.value if self.n_outputs > 1 else self.value[:, 0])

    def decision_path(self, X: Any) -> Any:
        return self.path_matrix(self.apply(X))

    def path_matrix(self, leaves: Array) -> Any:
        """A host CSR matrix with a one for each node on the way to each of `leaves`."""
        steps, borders = paths_to(parents_of(self.nodes), to_host(leaves))
        wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
        kind = sparse.csr_array if wants_array else sparse.csr_matrix
        return kind((np.ones(len(steps), np.intp), steps, borders), (len(leaves), self.node_count))

    def compute_node_depths(self) -> np.ndarray:
        """Counted from 1 at the root."""
        return sums_from_root(parents_of(self.nodes), np.ones(self.node_count))

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Each feature's decrease in weighted impurity, or its share of the whole tree's."""
        splits = np.flatnonzero(self.children_right != LEAF)
        left, right = splits + 1, self.children_right[splits]
        shares = self.nodes.weights / self.nodes.weights[0]
        is_in_range = SMALLEST_VARIANCE < self.impurity[0] < np.inf
        if is_in_range or not normalize:
            cost = shares * self.impurity
            decrease = np.maximum(0, cost[splits] - cost[left] - cost[right])
        else:  # from the means, because a variance overflows or vanishes long before they do
            distance = self.value[left] / 2 - self.value[right] / 2
            balance = self.nodes.weights[left] / self.nodes.weights[splits] * shares[right]
            distance /= np.abs(distance).max(initial=0) or 1.0
            decrease = balance * (distance**2).sum(axis=(1, 2))
        importances = np.bincount(self.feature[splits], decrease, self.n_features).astype(float)
        return importances / ((importances.sum() if normalize else 0) or 1.0)

    def with_classes(self, is_ours: list[np.ndarray]) -> "Tree":
        """The same tree among more classes, of which `is_ours[output]` marks those that it has."""
        n_classes = [len(marks) for marks in is_ours]
        values = np.zeros((self.node_count, self.n_outputs, max(n_classes)))
        for output, marks in enumerate(is_ours):
            values[:, output, np.flatnonzero(marks)] = self.value[:, output, : marks.sum()]
        return self.replace(nodes=self.nodes._replace(values=values), n_classes=n_classes)

    def with_schema(self, schema: Schema) -> "Tree":
        """Attach the training table's schema, less what no split of this tree needs."""
        routes = self.nodes.routes.copy()
        kept = tuple(
            coding
            if used or coding.categories is None
            else coding._replace(categories=coding.categories[:0].copy())
            for coding, used in zip(levels.narrow(routes, schema), self.is_used, strict=True)
        )
        return self.replace(nodes=self.nodes._replace(routes=routes), schema=kept)


_STORED = (
    "n_features",
    "max_depth",
    "n_classes",
    "children_right",
    "feature",
    "missing_go_to_left",
    "n_node_samples",
    "weighted_n_node_samples",
    "impurity",
    "value",
)
