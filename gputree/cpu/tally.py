"""Each node's sums by category, for features with more categories than a histogram has bins."""

import math
from typing import NamedTuple

import numpy as np

from gputree.cpu.intrinsics import LOOKAHEAD, prefetch_value
from gputree.cpu.state import State
from gputree.cpu.workers import spans_by
from gputree.engine.arithmetic import at, choose, wide
from gputree.engine.fixed_point import amounts_of, count_sums, target_in, term_of
from gputree.engine.pieces import starts_of
from gputree.engine.records import CATEGORY, COUNT, SUMS, Array, Entries, Rules
from gputree.engine.subsets import Tallies, square_scale, square_term, tally_code
from gputree.engine.sweep import clear
from gputree.jit import compiled
from gputree.table import Table, value_at


class _Frame(NamedTuple):
    """A node's frame, in registers. The compiler must assume that each sum changes a record."""

    low: float
    high: float
    heaviest: float
    anchor: int


def read_histograms(state: State, nodes: np.ndarray, features: np.ndarray) -> np.ndarray:
    return state.histograms[nodes["slot"][:, None], features]


def tally(state: State, nodes: np.ndarray, features: np.ndarray) -> Tallies:
    rules = state.rules
    n_codes = state.n_categories[features] + 1
    capacities = np.minimum(nodes["size"][:, None], n_codes).ravel()
    spans = np.stack([starts_of(capacities), np.cumsum(capacities)], axis=1)
    shape = int(capacities.sum()), SUMS + count_sums(rules)
    if state.tally_cells.size < math.prod(shape):  # kept, because fresh pages cost more than adding
        state.tally_cells = np.empty(2 * math.prod(shape), np.int64)
    rows = state.tally_cells[: math.prod(shape)].reshape(shape)

    squares = np.empty(len(spans), np.int64)

    def run(jobs: slice) -> None:
        row_of = np.zeros(n_codes.max(), np.int32)
        _tally(
            rules,
            state.table,
            state.entries,
            nodes,
            features,
            jobs.start,
            row_of,
            spans[jobs],
            squares[jobs],
            rows,
        )

    work = np.repeat(nodes["size"], len(features))
    state.workers.run(run, spans_by(starts_of(work) // state.part_rows(int(work.sum()))))
    return Tallies(rows, spans.reshape(len(nodes), -1, 2), squares[:: len(features)].copy())


@compiled
def _tally(
    rules: Rules,
    table: Table,
    entries: Entries,
    nodes: Array,
    features: Array,
    first_job: int,
    row_of: Array,
    spans: Array,
    squares_of: Array,
    rows: Array,
) -> None:
    """`row_of[category]` is one more than its row. It holds zeros before and after."""
    is_pair, scale = rows.shape[1] == SUMS + 2, square_scale(rules)
    for job in range(len(spans)):
        node = nodes[(first_job + job) // len(features)]
        turn = (first_job + job) % len(features)
        feature, own, count = features[turn], rows[spans[job, 0] : spans[job, 1]], 0
        clear(own.reshape(own.size))
        frame = _Frame(node.low, node.high, node.heaviest, node.anchor)
        last, squares = node.start + node.size - 1, 0
        for position in range(node.start, last + 1):
            prefetch_value(table, entries.rows[at(min(position + LOOKAHEAD, last))], feature)
            row = entries.rows[at(position)]
            code = tally_code(value_at(table, row, feature))
            known = wide(row_of[at(code)])
            count += known == 0
            row_of[at(code)] = known = choose(known == 0, count, known)
            place = at(known - 1)
            own[place, CATEGORY] = code
            weight, single = amounts_of(rules, frame, entries, at(position))
            own[place, COUNT] += 1
            own[place, SUMS] += weight
            if is_pair:
                own[place, SUMS + 1] += single
                squares += square_term(rules, weight, single, scale)
                continue
            for output in range(rules.n_outputs):
                target = target_in(rules, frame, row, weight, output, single)
                channel, amount = term_of(rules, weight, output, target)
                own[place, at(SUMS + channel)] += amount
                squares += square_term(rules, weight, target, scale)
        squares_of[job] = squares
        for index in range(count):
            row_of[own[index, CATEGORY]] = 0
        spans[job, 1] = spans[job, 0] + count
