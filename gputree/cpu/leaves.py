"""Each leaf's summary."""

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.fixed_point import measure_extent
from gputree.engine.leaves import LeafFrame, leaf_frame, leaf_term, summarize, summary_width
from gputree.engine.records import Array, Entries, Rules
from gputree.jit import compiled, inlined
from gputree.workers import Workers, spans_by

TASK_ROWS = 1 << 16


def summarize_leaves(
    rules: Rules, entries: Entries, starts: np.ndarray, stops: np.ndarray, workers: Workers
) -> np.ndarray:
    rules, width = rules._replace(extras=()), summary_width(rules)
    summaries = np.empty((len(starts), width))

    def run(span: slice) -> None:
        limbs = np.empty((width, 2), np.int64)
        _summarize(rules, entries, starts[span], stops[span], limbs, summaries[span])

    workers.run(run, spans_by(starts // TASK_ROWS))
    return summaries


@inlined
def add_terms(
    rules: Rules, frame: LeafFrame, entries: Entries, start: int, stop: int, limbs: Array
) -> None:
    for channel in range(len(limbs)):
        limbs[channel, 0] = limbs[channel, 1] = 0
    for position in range(start, stop):
        first = int(entries.targets[at(position)]) if rules.n_classes else 0
        for channel in range(first, first + (1 if rules.n_classes else len(limbs))):
            upper, lower = leaf_term(rules, frame, entries, at(position), channel)
            limbs[at(channel), 0] += upper
            limbs[at(channel), 1] += lower


@compiled
def _summarize(
    rules: Rules, entries: Entries, starts: Array, stops: Array, limbs: Array, summaries: Array
) -> None:
    for leaf in range(len(summaries)):
        low, high, heaviest = measure_extent(rules, entries, starts[leaf], stops[leaf], 1, 0)
        frame = leaf_frame(rules, low, high, heaviest)
        add_terms(rules, frame, entries, starts[leaf], stops[leaf], limbs)
        summarize(rules, frame, limbs, summaries[leaf])
