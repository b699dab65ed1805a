"""Each node's sums by category, for features with more categories than a histogram has bins."""

from typing import NamedTuple

import numpy as np

from gputree.cpu.intrinsics import LOOKAHEAD, add_pair, prefetch_value
from gputree.cpu.state import State
from gputree.engine.arithmetic import at, wide
from gputree.engine.fixed_point import amounts_of, count_sums, target_in, term_of
from gputree.engine.pieces import starts_of
from gputree.engine.records import CATEGORY, COUNT, SUMS, Array, Entries, Rules
from gputree.engine.subsets import Tallies, square_scale, square_term, tally_code
from gputree.engine.table import Table, value_at
from gputree.jit import compiled
from gputree.workers import spans_by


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
    rows = state.reused("tallies", shape, np.int64)

    squares = np.empty(len(spans), np.int64)

    def run(jobs: slice) -> None:
        try:
            dense = state.spare_tallies.pop()
        except IndexError:
            dense = np.zeros((n_codes.max(), shape[1] - COUNT), np.int64)
        own = spans[jobs], squares[jobs], np.empty(capacities[jobs].max() + 1, np.int32)
        _tally(rules, state.table, state.entries, nodes, features, jobs.start, *own, dense, rows)
        state.spare_tallies.append(dense)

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
    spans: Array,
    squares_of: Array,
    seen: Array,
    dense: Array,
    rows: Array,
) -> None:
    """`dense[category]` is a count and a row of sums. It holds zeros before and after."""
    is_pair, scale = dense.shape[1] == 3, square_scale(rules)
    start = spans[0, 0]
    for job in range(len(spans)):
        node = nodes[(first_job + job) // len(features)]
        feature = features[(first_job + job) % len(features)]
        frame = _Frame(node.low, node.high, node.heaviest, node.anchor)
        last, count, squares = node.start + node.size - 1, 0, 0
        for position in range(node.start, last + 1):
            prefetch_value(table, entries.rows[at(min(position + LOOKAHEAD, last))], feature)
            row = entries.rows[at(position)]
            seen[at(count)] = code = at(tally_code(value_at(table, row, feature)))
            weight, single = amounts_of(rules, frame, entries, at(position))
            count += dense[code, 0] == 0
            add_pair(dense, wide(code) * dense.shape[1], 1, weight)
            if is_pair:
                dense[code, 2] += single
                squares += square_term(rules, weight, single, scale)
                continue
            for output in range(rules.n_outputs):
                target = target_in(rules, frame, row, weight, output, single)
                channel, amount = term_of(rules, weight, output, target)
                dense[code, at(1 + channel)] += amount
                squares += square_term(rules, weight, target, scale)
        for index in range(count):
            own, summed = rows[at(start + index)], dense[at(seen[index])]
            own[CATEGORY] = seen[index]
            for channel in range(len(summed)):
                own[COUNT + channel], summed[channel] = summed[channel], 0
        squares_of[job], spans[job, 0], spans[job, 1] = squares, start, start + count
        start += count
