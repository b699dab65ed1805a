"""The `Booster` that runs on CPU threads."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gputree.booster.seam import padded_edges, refuse_overflow
from gputree.cpu.boost import slopes
from gputree.cpu.boost.histogram import make_tile
from gputree.cpu.boost.member import WORKING_SLOTS, grow_tree
from gputree.cpu.boost.rows import transpose
from gputree.cpu.boost.team import Binned, Room, Team
from gputree.cpu.boost.unusual import list_unusual
from gputree.cpu.intrinsics import aligned_zeros
from gputree.cpu.quantize import Encoder, find_edges
from gputree.engine.bins import padded_width
from gputree.engine.boost.records import (
    CUT,
    N_CODES,
    NODE,
    Grown,
    Interactions,
    Rules,
    Sample,
    most_leaves,
)
from gputree.engine.records import join_records
from gputree.workers import Workers, spans_of, usable_cores

HISTOGRAM_BYTES = 256 << 20  # for all teams
MEMBER_CELLS = 1 << 17  # the least that is worth a member's waiting at barriers
ALONE_CELLS = 1 << 23  # up to this size, each of a round's trees is best grown by one thread
TASK_ROWS = 1 << 16
# Up to so many, members share a histogram by features: adding up parts would cost more than that
# each keeps all the rows.
ROWS_PER_FEATURE = 4096
_FEWEST_OWN = 4
_NORM_ROWS = 512
_PADDING = 8  # keeps the first bins of all features from falling into the same cache sets
_QUICK_CELLS = 1 << 24  # with more for a thread, a round may take so long that Ctrl-C must end it


class CpuBooster:
    def __init__(self, tables: Sequence[Any], workers: Workers) -> None:
        self._tables, self._workers = tables, workers

    def quantize(self, rows: np.ndarray, n_categories: np.ndarray, n_bins: int) -> np.ndarray:
        tables, workers = self._tables, self._workers
        edges = padded_edges(
            find_edges(tables[0], rows, n_categories, n_bins, True, workers)[0], n_categories
        )
        self.encode(edges)
        return edges

    def encode(self, edges: np.ndarray) -> None:
        tables, workers = self._tables, self._workers
        sizes, encoder = [table.shape[0] for table in tables], Encoder(edges)
        by_row = aligned_zeros((sum(sizes), padded_width(len(edges))), np.uint8)
        by_feature = np.empty((len(edges), sum(sizes)), np.uint8)
        for table, codes in zip(
            tables, np.split(by_row, np.cumsum(sizes[:-1], dtype=int)), strict=True
        ):
            encoder.fill(table, codes, workers)
        workers.run(
            lambda span: transpose(by_row, span.start, span.stop, by_feature),
            spans_of(len(by_row), TASK_ROWS),
        )
        unusual = list_unusual(by_row, len(edges), workers)
        self._codes = by_row[:1].copy() if len(unusual.usual) else by_row, by_feature, unusual

    def start(
        self, rules: Rules, limits: Interactions, features: np.ndarray, sample: Sample
    ) -> None:
        self._rules, self._limits, self._sample = rules, limits, sample
        self._binned, (n_labels, n_rows) = Binned(*self._codes, features), sample.raws.shape
        self._units = np.ones((n_labels, 2))
        # Members that outnumber the cores would only wait for each other.
        n_threads, cells = (
            min(self._workers.n_threads, usable_cores()),
            n_rows * len(features),
        )
        searched = most_leaves(rules, n_rows) * int(features["n_codes"].sum())
        size = max(1, min(n_threads, (cells + searched) // MEMBER_CELLS, n_rows))
        if n_labels >= n_threads and cells <= ALONE_CELLS:
            size = 1
        n_teams = min(n_labels, n_threads // size)
        self._teams = [self._make_team(size, HISTOGRAM_BYTES // n_teams) for _ in range(n_teams)]
        self._is_long = (cells + searched) * n_labels > _QUICK_CELLS * size * n_teams
        if size > 1:
            self._workers.start_all()

    def _make_team(self, size: int, histogram_bytes: int) -> tuple[Team, list[Room]]:
        rules, n_features, n_rows = (
            self._rules,
            len(self._binned.features),
            len(self._sample.targets),
        )
        n_leaves = most_leaves(rules, n_rows)
        n_slots = min(n_leaves, histogram_bytes // (n_features * 3 * N_CODES * 8)) + WORKING_SLOTS
        is_wide = n_rows <= ROWS_PER_FEATURE * n_features and n_features >= _FEWEST_OWN * size
        n_parts = 1 if is_wide and not len(self._binned.unusual.usual) else size
        team = Team(
            size,
            n_parts,
            np.empty(n_rows, np.int64),
            aligned_zeros((n_slots + n_parts - 1, n_features, 3, N_CODES + _PADDING), np.int64),
            np.zeros((2, 2, size), CUT),
            np.zeros((size, 2), np.int64),
            aligned_zeros((8,), np.int64),
            self._workers.stop[0],
        )
        return team, self._make_rooms(size, n_parts > 1, n_leaves, n_slots)

    def _make_rooms(self, size: int, has_parts: bool, n_leaves: int, n_slots: int) -> list[Room]:
        n_features, n_rows = self._binned.by_feature.shape
        rows, features = (
            pairwise([count * member // size for member in range(size + 1)])
            for count in (n_rows, n_features)
        )
        return [
            Room(
                member,
                start * has_parts,
                (start, stop),
                own_features,
                rows=np.empty(stop - start if has_parts else n_rows, np.int32),
                spare=np.empty(stop - start if has_parts else n_rows, np.int32),
                ranges=np.empty((2 * n_leaves, 4), np.int64),
                nodes=np.zeros(2 * n_leaves, NODE),
                cuts=np.zeros(2 * n_leaves, CUT),
                amounts=np.empty(2 * n_leaves),
                units=np.empty(2),
                heap=np.empty(n_leaves, np.int64),
                free_slots=np.empty(n_slots, np.int64),
                tile=make_tile(n_features),
                allowed=np.empty((2, n_features), np.uint8),
                sides=np.empty(N_CODES, np.uint8),
                keys=np.empty(N_CODES, np.int64),
                order=np.empty(N_CODES, np.int64),
            )
            for member, (start, stop), own_features in zip(range(size), rows, features, strict=True)
        ]

    def grow_round(self, seed: int) -> list[Grown]:
        n_labels, n_teams, size = len(self._units), len(self._teams), self._teams[0][0].size
        grown: list[Any] = [None] * n_labels
        unclaimed, guesses = iter(range(n_labels)), self._units.copy()
        fixed = self._rules, self._limits, self._sample, self._binned

        def take_part(task: slice) -> None:
            team, rooms = self._teams[task.start // size]
            room = rooms[task.start % size]
            for label in unclaimed if size == 1 else range(task.start // size, n_labels, n_teams):
                room.units[:] = guesses[label]
                count = grow_tree(*fixed, team, room, label, seed)
                refuse_overflow(*room.units.tolist())
                if not count:  # the fit has been given up
                    return
                if room.member == 0:
                    self._units[label] = room.units
                    parts = room.nodes[:count], room.cuts[:count], room.amounts[:count]
                    grown[label] = Grown(*(join_records([own], own.dtype) for own in parts))

        self._workers.run(take_part, spans_of(n_teams * size, 1), self._is_long)
        return grown

    def normalize(self) -> None:
        sample = self._sample
        self._workers.run(
            lambda span: slopes.normalize(sample, span.start, span.stop, np.empty(_NORM_ROWS)),
            spans_of(len(sample.targets), 2 * TASK_ROWS // len(sample.raws)),
        )

    def sum_losses(self, factor: float, limit: float) -> tuple[int, int, int]:
        found = []

        def add(span: slice) -> None:
            rows = span.start, span.stop
            found.append(slopes.sum_losses(self._rules, self._sample, rows, factor, limit))

        self._workers.run(add, spans_of(len(self._sample.targets), 2 * TASK_ROWS))
        largest, training, held_out = zip(*found, strict=True)
        return max(largest), sum(training), sum(held_out)
