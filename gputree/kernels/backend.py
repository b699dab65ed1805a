"""The `Backend` that runs on a GPU. Each call is a few launches, however many nodes it has."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gputree.backend import tree_bytes
from gputree.engine.fixed_point import histogram_shape
from gputree.engine.records import Entries, Rules, category_counts
from gputree.engine.table import Picked
from gputree.kernels import classic, histogram, leaves, partition, quantize, split, subtree, tally
from gputree.kernels.memory import Buffer, upload, upload_all
from gputree.kernels.runtime import cupy, free_bytes, wait
from gputree.kernels.state import State
from gputree.kernels.table import upload_table
from gputree.workers import Workers

HISTOGRAM_BYTES = 4 << 30
BATCH_BYTES = 16 << 30  # it also keeps a batch's entries below 2³¹, and bounds the host's memory
MOST_TEAMS = 8
TEAM_ENTRIES = 1 << 19  # fewer would not repay a team's own launches


@functools.cache
def _stream_for(_device: int, _team: int) -> Any:
    """Streams are kept, because CuPy's pool reuses memory only on the stream that freed it."""
    return cupy.cuda.Stream(non_blocking=True)


def _picked(codes: Buffer, rows: np.ndarray) -> Buffer:
    """Some rows of the first tree's codes."""
    content = codes.bytes.reshape(-1, codes.shape[2] * codes.dtype.itemsize)
    return Buffer((len(rows), codes.shape[2]), codes.dtype, content[cupy.asarray(rows)].reshape(-1))


class CudaBackend(State):
    is_exact, whole_rows, solo_rows = False, 0, 0

    def __init__(self, X: Any, n_trees: int) -> None:
        super().__init__(X.shape[0], upload_table(X))
        self.histogram_bytes = min(HISTOGRAM_BYTES, free_bytes() // 8)
        self._n_trees = n_trees
        self._whole_table = self.table
        self._first_codes: Buffer | None = None
        self._picked_codes: Buffer | None = None

    def plan_teams(self, n_trees: int, n_entries: int, n_threads: int) -> tuple[int, int]:
        """While one team's batch is on the GPU, others assemble their trees."""
        wait()  # the teams read what it has made
        self._device, fitting = cupy.cuda.Device().id, self.batch_size(n_entries)
        self.n_teams = max(
            1, min(n_threads, MOST_TEAMS, fitting, n_trees * n_entries // TEAM_ENTRIES)
        )
        self.histogram_bytes //= self.n_teams
        n_rounds = -(-n_trees // (fitting // self.n_teams * self.n_teams))
        return self.n_teams, -(-n_trees // (n_rounds * self.n_teams))

    @contextlib.contextmanager
    def fork(self, team: int, _workers: Workers) -> Iterator["CudaBackend"]:
        forked = copy.copy(self)
        forked._latest = {}
        cupy.cuda.Device(self._device).use()  # `with` would end by opening a context on device 0
        with _stream_for(self._device, team) as stream:
            try:
                yield forked
            finally:
                stream.synchronize()

    zoom = quantize.zoom
    build_histograms = histogram.build_histograms
    find_cuts = split.find_cuts
    read_histograms = tally.read_histograms
    tally = tally.tally
    mark = split.mark
    refine = split.refine
    count_rights = partition.count_rights
    partition = partition.partition
    grow_subtrees = subtree.grow_subtrees
    rate_cuts = classic.rate_cuts
    grow_branches = classic.grow_branches
    summarize_leaves = leaves.summarize_leaves
    recode = quantize.recode
    read_windows = split.read_windows

    def start(self, entries: Entries, rules: Rules) -> None:
        self.rules, self.n_categories = upload_all(rules), category_counts(rules)
        self.entries, self.spare = entries, Entries(*map(cupy.empty_like, entries))
        self.table, self._picked_codes = self._whole_table, None

    def start_on(
        self, entries: Entries, rules: Rules, rows: np.ndarray, codes: Any, sources: np.ndarray
    ) -> None:
        self.start(Entries(*map(cupy.asarray, entries)), rules)
        self.table = Picked(self.table, upload_all(rows), self.table.is_double)
        if codes is not None:
            self._picked_codes = _picked(codes, sources)

    def current_codes(self) -> Buffer:
        return self.codes

    def quantize(self, n_bins: int) -> None:
        if self._first_codes is None:
            self._first_codes = quantize.quantize(self, n_bins)

    def take_edges(self, edges: np.ndarray, borders: np.ndarray) -> None:
        vars(self).update(_first_codes=None, codes=None, words=None)  # the last tree's
        self._first_codes, self.borders = quantize.codes_by(self, upload(edges)), upload(borders)

    def take_codes(self, codes: np.ndarray, borders: np.ndarray) -> None:
        self._first_codes, self.borders = upload(codes), upload(borders)

    def read_codes(self, rows: np.ndarray) -> np.ndarray:
        return _picked(self.codes, rows).get()

    def reserve(self, n_trees: int, n_slots: int) -> None:
        first = self._picked_codes or self._first_codes
        assert first is not None
        vars(self).update(codes=None, words=None, histograms=None)  # the last batch's
        # Zooming rewrites a tree's codes.
        is_reused = self._n_trees > 1 and first is self._first_codes
        content = cupy.tile(first.bytes, n_trees) if is_reused else first.bytes
        self.codes = Buffer((n_trees, *first.shape), first.dtype, content)
        self.words = quantize.words_of(self.codes)
        self.marks = Buffer(len(self.entries.rows), np.uint8)
        shape = histogram_shape(self.rules, self.borders.shape[1] - 1)
        self.histograms = Buffer((n_slots, *shape), np.int64)

    def batch_size(self, n_entries: int) -> int:
        codes = 0 if self._first_codes is None else len(self._first_codes.bytes)
        budget = min(BATCH_BYTES, free_bytes() // 3)
        return max(1, budget // (codes + n_entries * tree_bytes(self.rules)))

    def host_entries(self) -> Entries:
        return Entries(*(array.get() for array in self.entries))
