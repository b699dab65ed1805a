"""Many fitted trees whose leaves add up: all that a forest or a boosted model predicts from."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gputree.cpu import predict as cpu_predict
from gputree.cpu.sieve import FEWEST_ROWS, Sieve, make_sieve
from gputree.devices import cuda_runtime
from gputree.engine.records import ROUTE, Array, join_records, read_only
from gputree.engine.routing import Ensemble, Subsets, with_masks
from gputree.nodes import LEAF, UNDEFINED, blank_nodes
from gputree.tables import levels
from gputree.tables.codings import Coding, Schema
from gputree.tree import FORMAT, Tree, refuse_newer


def join_ensembles(parts: Sequence[Ensemble]) -> Ensemble:
    routes = join_records([part.routes for part in parts], ROUTE)
    roots, starts, first, n_shares, n_listed = [], [], 0, 0, 0
    has_subsets = any(part.subsets for part in parts)
    for part in parts:
        roots.append(part.roots[:-1] + first)
        if n_shares and len(part.shares) > 1:
            rights = routes["right"][first : first + len(part.routes)]
            rights[rights < 0] -= n_shares
        if has_subsets:
            own = part.subsets.starts if part.subsets else np.zeros(len(part.routes) + 1, np.int64)
            starts.append(own[:-1] + n_listed)
            n_listed += own[-1]
        first, n_shares = first + len(part.routes), n_shares + len(part.shares) - 1
    subsets: Any = ()
    if has_subsets:
        categories = np.concatenate([part.subsets.categories for part in parts if part.subsets])
        subsets = Subsets(np.concatenate([*starts, [n_listed]]), categories)
    return Ensemble(
        routes,
        np.concatenate([part.missing_left for part in parts]),
        subsets,
        np.concatenate([*roots, [first]]),
        np.concatenate([*(part.shares[:-1] for part in parts), parts[-1].shares[-1:]]),
    )


class Grove:
    """An `Ensemble`, the sums that it adds to, and the training table's schema."""

    def __init__(
        self, ensemble: Ensemble, base: np.ndarray, n_features: int, schema: Schema
    ) -> None:
        routes, missing_left, subsets, roots, shares = ensemble
        subsets = Subsets(*map(read_only, subsets)) if len(subsets) else ()
        self.ensemble = Ensemble(
            read_only(routes), read_only(missing_left), subsets, read_only(roots), read_only(shares)
        )
        self.base, self.n_features, self.schema = base, n_features, schema

    def __getstate__(self) -> dict[str, Any]:
        routes, missing_left, subsets, roots, shares = self.ensemble
        return {
            "format": FORMAT,
            **{field: routes[field] for field in ROUTE.names or ()},
            "missing_left": missing_left,
            "subsets": tuple(subsets),
            "roots": roots,
            "shares": shares,
            "base": self.base,
            "n_features": self.n_features,
            "schema": [coding._asdict() for coding in self.schema],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        refuse_newer(state)
        routes = np.empty(len(state["feature"]), ROUTE)
        for field in ROUTE.names or ():
            routes[field] = state[field]
        ensemble = Ensemble(routes, *(state[name] for name in Ensemble._fields[1:]))
        schema = tuple(Coding(**fields) for fields in state["schema"])
        Grove.__init__(self, ensemble, state["base"], state["n_features"], schema)

    def __len__(self) -> int:
        return len(self.ensemble.roots) - 1

    def extended(self, parts: Sequence[Ensemble], schema: Schema) -> "Grove":
        """With more trees, whose schema may have other levels."""
        joined, n_ours = join_ensembles([self.ensemble, *parts]), len(self.ensemble.routes)
        wider = levels.united(self.schema, schema) if n_ours else schema
        levels.restate(joined.routes[:n_ours], self.schema, wider)
        levels.restate(joined.routes[n_ours:], schema, wider)
        return Grove(joined, self.base, self.n_features, wider)

    @cached_property
    def is_used(self) -> np.ndarray:
        """Whether any split reads each feature."""
        marks = np.zeros(self.n_features + 2, bool)  # a leaf's feature is -2
        marks[self.ensemble.routes["feature"]] = True
        return marks[:-2]

    @cached_property
    def _sieve(self) -> Sieve | None:
        counts = (len(own.categories) for own in self.schema if own.categories is not None)
        return make_sieve(self.ensemble, max(counts, default=0))

    @cached_property
    def _masked(self) -> Ensemble:
        return self.ensemble._replace(routes=with_masks(*self.ensemble[:3]))

    def part(self, start: int, stop: int) -> Ensemble:
        """Some of the trees, in the same memory."""
        routes, missing_left, subsets, roots, shares = self.ensemble
        first, last = roots[start], roots[stop]
        if subsets:
            subsets = subsets._replace(starts=subsets.starts[first : last + 1])
        own_roots = read_only(roots[start : stop + 1] - first)
        return Ensemble(routes[first:last], missing_left[first:last], subsets, own_roots, shares)

    def subsets_of(self, number: int) -> Any:
        """One tree's, as a `Tree` holds them."""
        subsets = self.part(number, number + 1).subsets
        first, last = subsets.starts[[0, -1]] if subsets else (0, 0)
        return (
            Subsets(subsets.starts - first, subsets.categories[first:last]) if last > first else ()
        )

    def bare_tree(self, number: int) -> Tree:
        """A boosted tree. Its leaves hold what they add, and every other statistic is NaN."""
        routes, missing_left, *_ = self.part(number, number + 1)
        nodes, is_leaf = blank_nodes(len(routes), 1, 1), routes["feature"] < 0
        nodes.routes[:], nodes.missing_left[:] = routes, missing_left
        nodes.routes[is_leaf], nodes.sizes[:] = (UNDEFINED, UNDEFINED, LEAF), 0
        nodes.values[:, 0, 0] = np.where(is_leaf, routes["threshold"], np.nan)
        nodes.weights[:] = nodes.impurities[:] = np.nan
        tree = Tree(nodes, self.n_features, 0, [1], self.subsets_of(number), self.schema)
        tree.max_depth = int(tree.compute_node_depths().max()) - 1
        return tree

    def start_sums(self, n_rows: int, on_gpu: bool) -> Array:
        xp = cuda_runtime().cupy if on_gpu else np
        sums = xp.empty((n_rows, len(self.base)), np.float64)
        sums[:] = xp.asarray(self.base)
        return sums

    def sums(self, table: Any, on_gpu: bool, n_jobs: int | None) -> Array:
        """`[row, channel]` for an encoded table."""
        sums = self.start_sums(table.shape[0], on_gpu)
        if len(sums) >= FEWEST_ROWS and not on_gpu and not issparse(table) and self._sieve:
            self._sieve.add_up(table, sums, n_jobs)
        else:
            add_up(self._masked, table, sums, n_jobs)
        return sums


def empty_grove(base: np.ndarray, n_features: int, schema: Schema) -> Grove:
    roots, shares = np.zeros(1, np.int64), np.zeros((1, len(base)))
    ensemble = Ensemble(np.empty(0, ROUTE), np.empty(0, np.uint8), (), roots, shares)
    return Grove(ensemble, base, n_features, schema)


def add_up(ensemble: Ensemble, table: Any, sums: Array, n_jobs: int | None) -> None:
    """Add the leaves of an encoded table's rows to `sums`, on the device where those lie."""
    if isinstance(sums, np.ndarray):
        return cpu_predict.add_up(ensemble, table, sums, n_jobs)
    from gputree.kernels import predict as cuda_predict

    return cuda_predict.add_up(ensemble, table, sums)
