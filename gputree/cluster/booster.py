"""The `Booster` that runs on a cluster. A batch of splits is one round trip."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gputree.backend import Place
from gputree.booster.batched import BatchedBooster
from gputree.booster.books import Books
from gputree.booster.seam import Share, padded_edges
from gputree.cluster.edges import find_edges
from gputree.cpu.boost.member import search_feature
from gputree.cpu.boost.share import CpuShare
from gputree.engine.boost.gains import parent_of
from gputree.engine.boost.records import CUT, N_CODES, Grown, Interactions, Rules, Sample, Scale
from gputree.engine.records import NONE, Array
from gputree.jit import compiled
from gputree.spread import each, kept
from gputree.workers import Workers

HISTOGRAM_BYTES = 256 << 20


class _Room(NamedTuple):
    keys: Array
    order: Array


def _share_for(X: Any, others: list[Any], xp: ModuleType, workers: Workers) -> Share:
    tables = [X, *(table for table in others if table is not None)]
    if xp is np:
        return CpuShare(tables, workers)
    from gputree.kernels.boost.share import CudaShare

    return CudaShare(tables)


def _call(share: Share, method: str, *arguments: Any) -> Any:
    return getattr(share, method)(*arguments)


class ClusterBooster(BatchedBooster):
    def __init__(self, tables: Sequence[Any], n_labels: int, place: Place) -> None:
        self._X, self._workers, self._shape = place.X, place.workers, (n_labels, len(place.X))
        self._share = kept(_share_for, place.X, tables[1:], place.xp, place.X.crew.threads)

    def _tell(self, method: str, *arguments: Any) -> None:
        kept(_call, self._share, method, *arguments)

    def _ask(self, method: str, *arguments: Any) -> list[Any]:
        return each(_call, self._share, method, *arguments)

    def quantize(self, rows: Any, n_categories: np.ndarray, n_bins: int) -> np.ndarray:
        edges = find_edges(self._X, rows, n_categories, n_bins, True, self._workers)[0]
        edges = padded_edges(edges, n_categories)
        self._tell("encode", edges)
        return edges

    def start(
        self, rules: Rules, limits: Interactions, features: np.ndarray, sample: Sample
    ) -> None:
        shape = self._open_books(rules, limits, features, self._shape, HISTOGRAM_BYTES)
        self._histograms = np.empty(shape, np.int64)
        self._tell("start", rules, limits, features, sample)

    def normalize(self) -> None:
        self._tell("normalize")

    def sum_losses(self, factor: float, limit: float) -> tuple[int, int, int]:
        largest, training, held_out = zip(*self._ask("sum_losses", factor, limit), strict=True)
        return max(largest), sum(training), sum(held_out)

    def find_slopes(self, label: int, units: tuple[float, float]) -> list[int]:
        return np.max(self._ask("find_slopes", label, units), axis=0).tolist()

    def _count_root(self, books: Books, seed: int) -> np.ndarray:
        self._tell("plant", seed)
        self._build(books, np.zeros(1, np.int64), np.array([NONE]))
        return self._histograms[0, 0]

    def _partition(self, books: Books, numbers: np.ndarray) -> None:
        self._tell("split", books.nodes, books.cuts, numbers.copy())

    def _build(self, books: Books, numbers: np.ndarray, sibling_slots: np.ndarray) -> None:
        first, *others = self._ask("count", numbers)
        for index, (slot, sibling) in enumerate(
            zip(books.nodes["slot"][numbers], sibling_slots, strict=True)
        ):
            own = self._histograms[slot]
            own[:] = first[index]
            for counted in others:
                own += counted[index]
            if sibling != NONE:
                self._histograms[sibling] -= own

    def _find_cuts(self, books: Books, numbers: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        cuts, room = np.zeros(len(numbers), CUT), _Room(*np.empty((2, N_CODES), np.int64))
        fixed = self._rules, books.scale, self._features, self._histograms
        _search(*fixed, books.nodes[numbers], allowed, room, cuts)
        return cuts

    def reach_leaves(self, tree: Grown, label: int, seed: int) -> None:
        self._tell("reach_leaves", tree, label, seed)


@compiled
def _search(
    rules: Rules,
    scale: Scale,
    features: Array,
    histograms: Array,
    nodes: Array,
    allowed: Array,
    room: _Room,
    cuts: Array,
) -> None:
    for index, node in enumerate(nodes):
        for feature, described in enumerate(features):
            if allowed[index, feature]:
                parent = parent_of(rules, scale, node, described)
                bins = histograms[node.slot, feature]
                if search_feature(rules, parent, bins, described, room, cuts[index]):
                    cuts[index].feature = feature
