"""Tables in which most features nearly always have one code: one-hot, sparse or mostly missing.

Only the other codes are listed and counted. The usual one's bin is what the node has left over.
"""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at
from gputree.engine.boost.records import N_CODES
from gputree.engine.records import Array
from gputree.jit import compiled
from gputree.workers import Workers, spans_of

# What a listed code and a row's list cost to count, in codes of a whole row.
CODE_COST, ROW_COST = 2, 12
_SAMPLE_ROWS = 512
_TASK_CELLS = 1 << 21


class Unusual(NamedTuple):
    usual: Array  # [feature]; empty if nothing is listed
    starts: Array  # [row], and one more
    listed: Array  # feature * N_CODES + code


def list_unusual(by_row: np.ndarray, n_features: int, workers: Workers) -> Unusual:
    sample = by_row[:: len(by_row) // _SAMPLE_ROWS + 1, :n_features]
    cells = (sample + np.arange(n_features) * N_CODES).ravel()
    counts = np.bincount(cells, minlength=n_features * N_CODES).reshape(-1, N_CODES)
    per_row = n_features - counts.max(axis=1).sum() / len(sample)
    if CODE_COST * per_row + ROW_COST > n_features or counts.size > 2**31:
        return Unusual(np.zeros(0, np.uint8), np.zeros(0, np.int64), np.zeros(0, np.int32))
    usual, starts = counts.argmax(axis=1).astype(np.uint8), np.zeros(len(by_row) + 1, np.int64)
    spans = spans_of(len(by_row), _TASK_CELLS // n_features)
    workers.run(lambda span: _count(by_row[span], usual, starts[1:][span]), spans)
    listed = np.empty(np.cumsum(starts, out=starts)[-1], np.int32)
    workers.run(lambda span: _list(by_row[span], usual, starts[span.start :], listed), spans)
    return Unusual(usual, starts, listed)


@compiled
def _count(by_row: Array, usual: Array, counts: Array) -> None:
    for row in range(len(by_row)):
        codes, count = by_row[row], 0
        for feature in range(len(usual)):
            count += codes[feature] != usual[feature]
        counts[row] = count


@compiled
def _list(by_row: Array, usual: Array, starts: Array, listed: Array) -> None:
    for row in range(len(by_row)):
        codes, place, stop, feature = by_row[row], starts[row], starts[row + 1], 0
        while place < stop:
            listed[at(place)] = feature * N_CODES + codes[at(feature)]
            place += codes[at(feature)] != usual[at(feature)]
            feature += 1
