"""Each node's sums by category, for features with more categories than a histogram has bins."""

import numpy as np

from gputree.cpu.state import State
from gputree.cpu.workers import spans_by
from gputree.engine.arithmetic import at
from gputree.engine.fixed_point import amounts_of, count_sums, target_in, term_of
from gputree.engine.pieces import starts_of
from gputree.engine.records import CATEGORY, COUNT, SQUARES, SUMS, Array, Entries, Rules
from gputree.engine.subsets import Tallies, square_term, tally_code
from gputree.engine.sweep import clear
from gputree.jit import compiled
from gputree.table import Table, value_at


def read_histograms(state: State, nodes: np.ndarray, features: np.ndarray) -> np.ndarray:
    return state.histograms[nodes["slot"][:, None], features]


def tally(state: State, nodes: np.ndarray, features: np.ndarray) -> Tallies:
    rules = state.rules
    n_codes = state.n_categories[features] + 1
    capacities = np.minimum(nodes["size"][:, None], n_codes).ravel()
    spans = np.repeat(starts_of(capacities), 2).reshape(-1, 2)
    rows = np.empty((capacities.sum(), SUMS + count_sums(rules)), np.int64)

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
            rows,
        )

    work = np.repeat(nodes["size"], len(features))
    state.workers.run(run, spans_by(starts_of(work) // state.part_rows(int(work.sum()))))
    return Tallies(rows, spans.reshape(len(nodes), -1, 2))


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
    rows: Array,
) -> None:
    """`row_of[category]` is one more than its row. It holds zeros before and after."""
    for job in range(len(spans)):
        node = nodes[(first_job + job) // len(features)]
        turn = (first_job + job) % len(features)
        feature, own, count = features[turn], rows[spans[job, 0] :], 0
        for position in range(node.start, node.start + node.size):
            row = entries.rows[at(position)]
            code = tally_code(value_at(table, row, feature))
            if row_of[at(code)] == 0:
                clear(own[count])
                own[count, CATEGORY] = code
                row_of[at(code)] = count = count + 1
            place = at(row_of[at(code)] - 1)
            weight, single = amounts_of(rules, node, entries, at(position))
            own[place, COUNT] += 1
            own[place, SUMS] += weight
            for output in range(rules.n_outputs):
                target = target_in(rules, node, row, weight, output, single)
                channel, amount = term_of(rules, weight, output, target)
                own[place, at(SUMS + channel)] += amount
                if turn == 0 and not rules.n_classes:
                    own[place, SQUARES] += square_term(rules, weight, target)
        for index in range(count):
            row_of[own[index, CATEGORY]] = 0
        spans[job, 1] += count
