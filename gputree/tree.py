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
from gputree.engine.classic.blending import Forks
from gputree.engine.records import NONE, ROUTE, Array, read_only
from gputree.engine.routing import Branches, Subsets, with_masks
from gputree.nodes import LEAF, Nodes, paths_to, sums_from_root, sums_to_root
from gputree.tables import levels
from gputree.tables.codings import Coding, Schema

FORMAT = 3  # of the pickled state
SMALLEST_VARIANCE = 1e-250  # below it, squares of distances vanish
# The feature and threshold of each split that would part its rows otherwise if they were float32.
NOT_FRAGILE = read_only(np.zeros((0, 2)))


def refuse_newer(state: dict[str, Any]) -> None:
    if state["format"] > FORMAT:
        raise ValueError("This model was stored by a newer gputree. Upgrade to open it.")


def look_up(routing: tuple, table: Any, on_gpu: bool, maps: tuple, n_jobs: int | None) -> Array:
    if not on_gpu:
        return cpu_predict.look_up(routing, table, maps, n_jobs)
    from gputree.kernels import predict as cuda_predict

    return cuda_predict.look_up(routing, table, maps)


class Tree:
    """The arrays of `sklearn.tree._tree.Tree`, read-only because compiled code trusts them.

    A classic tree has `branches`. Its splits may have many children, of which `children_left` and
    `children_right` name the first and the last.
    """

    def __init__(
        self,
        nodes: Nodes,
        n_features: int,
        max_depth: int,
        n_classes: Sequence[int] | np.ndarray,
        subsets: Any = (),
        schema: Schema = (),
        branches: Any = (),
        fragile: np.ndarray = NOT_FRAGILE,
    ) -> None:
        self.nodes = Nodes(*map(read_only, nodes))
        self.n_features, self.max_depth = n_features, max_depth
        self.n_classes = read_only(np.array(n_classes))
        self.subsets: Any = Subsets(*map(read_only, subsets)) if len(subsets) else ()
        self.branches: Any = Branches(*map(read_only, branches)) if len(branches) else ()
        self.schema, self.fragile = schema, fragile

    def replace(self, **changes: Any) -> "Tree":
        names = (
            "nodes",
            "n_features",
            "max_depth",
            "n_classes",
            "subsets",
            "schema",
            "branches",
            "fragile",
        )
        return Tree(**{**{name: getattr(self, name) for name in names}, **changes})

    def __getstate__(self) -> dict[str, Any]:
        # Plain arrays, mostly under scikit-learn's names, so that pickles outlive our own layout.
        return {
            "format": FORMAT,
            **{name: getattr(self, name) for name in _STORED},
            "threshold": self.nodes.routes["threshold"],
            "subsets": tuple(self.subsets),
            "fragile": self.fragile,
            "branches": tuple(self.branches),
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
        added = state.get("branches", ()), state.get("fragile", NOT_FRAGILE)  # in format 3
        Tree.__init__(self, nodes, *sizes, state["subsets"], schema, *added)

    @property
    def node_count(self) -> int:
        return len(self.nodes.routes)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.children_right == LEAF))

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

    @cached_property
    def parents(self) -> np.ndarray:
        """Each node's parent, which is -1 for the root."""
        parents = np.full(self.node_count, NONE)
        if self.branches:
            counts = np.diff(self.branches.starts)
            parents[self.branches.children] = np.repeat(np.arange(self.node_count), counts)
        else:
            splits = np.flatnonzero(self.children_right != LEAF)
            parents[splits + 1] = parents[self.children_right[splits]] = splits
        return parents

    @cached_property
    def spans(self) -> np.ndarray:
        """How many nodes each node's subtree has. They are numbered on from it."""
        return sums_to_root(self.parents, np.ones((self.node_count, 1)))[:, 0].astype(np.int64)

    def children(self, node: int) -> np.ndarray:
        """All of a node's children, in order."""
        if self.branches:
            return np.unique(self.branches.children[slice(*self.branches.starts[node : node + 2])])
        right = self.children_right[node]
        return np.array([] if right == LEAF else [node + 1, right], np.int32)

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
        """-1 for a leaf, 0 for a threshold, 1 for a subset and 2 for branches of categories."""
        kinds = np.isnan(self.threshold) * (2 if self.branches else 1)
        return np.where(self.children_right == LEAF, -1, kinds).astype(np.int8)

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

        Those are the ones that do not go where missing values do. A classic tree gives a list
        for each child, in which None stands for missing values.
        """
        route = self.nodes.routes[node]
        if route["right"] == LEAF:
            raise ValueError(f"Node {node} is a leaf.")
        coding = self.schema[route["feature"]] if self.schema else tables.FLOATS
        if coding.categories is None:
            return coding.in_own_type(float(route["threshold"]))
        if self.branches:
            own = slice(*self.branches.starts[node : node + 2])
            by_child: dict[int, list] = {child: [] for child in self.children(node).tolist()}
            for number, child in zip(*(listed[own] for listed in self.branches[1:]), strict=True):
                by_child[child].append(coding.categories[int(number)] if number >= 0 else None)
            return list(by_child.values())
        if np.isnan(route["threshold"]) and self.subsets:
            listed = self.subsets.categories[slice(*self.subsets.starts[node : node + 2])]
            return coding.categories[listed.astype(np.intp)]
        goes_left = np.arange(len(coding.categories)) <= route["threshold"]
        return coding.categories[goes_left != self.missing_go_to_left[node]]

    def look_up(self, table: Any, on_gpu: bool, maps: tuple, n_jobs: int | None) -> Array:
        """The leaves of an encoded table's rows, used as an index into each of `maps` in turn."""
        return look_up(self._routing, table, on_gpu, maps, n_jobs)

    @cached_property
    def _routing(self) -> tuple:
        rest = self.nodes.missing_left, self.subsets
        return with_masks(self.nodes.routes, *rest), *rest

    @cached_property
    def _forks(self) -> Forks:
        parents, weights = self.parents, self.nodes.weights
        ends = np.arange(self.node_count) + self.spans
        # The spare element keeps a lone root from making empty kernel arguments.
        padded = Branches(*(np.append(own, own.dtype.type(0)) for own in self.branches))
        described = ends.astype(np.int32), weights / weights[parents], self.value[:, 0].copy()
        return Forks(self.nodes.routes, padded, parents, *described, NONE)

    def blend(
        self, table: Any, on_gpu: bool, n_jobs: int | None, adds: bool = True, hidden: int = NONE
    ) -> tuple[Array, Array]:
        """In a classic tree, the last node that each row reaches whole, and its class shares.

        Those have no columns unless it `adds` them up. A `hidden` feature counts as missing.
        """
        forks, width = self._forks._replace(hidden=hidden), self.max_n_classes * adds
        if not on_gpu:
            return cpu_predict.blend_rows(forks, table, width, n_jobs)
        from gputree.kernels import predict as cuda_predict

        return cuda_predict.blend_rows(forks, table, width)

    def _encode(self, X: Any) -> Any:
        source = tables.accept(X)
        if source.shape[1] != self.n_features:
            raise ValueError(f"X has {source.shape[1]} features, and the tree {self.n_features}.")
        return tables.encode(source, self.schema, self.is_used, None)

    def apply(self, X: Any) -> Array:
        if self.branches:
            return self.blend(self._encode(X), is_on_gpu(X), None, adds=False)[0]
        return self.look_up(self._encode(X), is_on_gpu(X), (), None)

    def predict(self, X: Any) -> Array:
        if self.branches:
            return self.blend(self._encode(X), is_on_gpu(X), None)[1]
        values = self.value if self.n_outputs > 1 else self.value[:, 0]
        return self.look_up(self._encode(X), is_on_gpu(X), (values,), None)

    def decision_path(self, X: Any) -> Any:
        return self.path_matrix(self.apply(X))

    def path_matrix(self, leaves: Array) -> Any:
        """A host CSR matrix with a one for each node on the way to each of `leaves`."""
        steps, borders = paths_to(self.parents, to_host(leaves))
        wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
        kind = sparse.csr_array if wants_array else sparse.csr_matrix
        return kind((np.ones(len(steps), np.intp), steps, borders), (len(leaves), self.node_count))

    def compute_node_depths(self) -> np.ndarray:
        """Counted from 1 at the root."""
        return sums_from_root(self.parents, np.ones(self.node_count))

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Each feature's decrease in weighted impurity, or its share of the whole tree's."""
        splits = np.flatnonzero(self.children_right != LEAF)
        left, right = splits + 1, self.children_right[splits]
        shares = self.nodes.weights / self.nodes.weights[0]
        is_in_range = SMALLEST_VARIANCE < self.impurity[0] < np.inf
        if is_in_range or not normalize or self.branches:
            cost = shares * self.impurity
            below = np.bincount(self.parents[1:], cost[1:], self.node_count)[splits]
            decrease = np.maximum(0, cost[splits] - below)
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

    def with_routes(self, routes: np.ndarray, schema: Schema) -> "Tree":
        return self.replace(nodes=self.nodes._replace(routes=routes), schema=schema)

    def with_schema(self, schema: Schema) -> "Tree":
        """Attach the training table's schema, less what no split of this tree needs."""
        routes = self.nodes.routes.copy()
        return self.with_routes(routes, needed_schema(routes, schema))


def needed_schema(routes: np.ndarray, schema: Schema) -> Schema:
    """A schema without what these routes do not need. It puts them in its terms."""
    is_used = np.bincount(routes["feature"][routes["feature"] >= 0], minlength=len(schema)) > 0
    return tuple(
        coding
        if used or coding.categories is None
        else coding._replace(categories=coding.categories[:0].copy())
        for coding, used in zip(levels.narrow(routes, schema), is_used, strict=True)
    )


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
