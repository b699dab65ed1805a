"""Which rules' conditions each row meets."""

from typing import Any

import numpy as np
from scipy import sparse

from gputree.engine.arithmetic import at
from gputree.engine.records import Array
from gputree.engine.table import Table
from gputree.jit import compiled
from gputree.rules.masks import (
    WORD,
    Conditions,
    Sheet,
    blank_marks,
    fill,
    lowest_bit,
    narrow,
    read_sheet,
)
from gputree.workers import Workers, spans_of

_BLOCK_ROWS = 2048


def features_of(conditions: Conditions, n_features: int) -> np.ndarray:
    return np.bincount(conditions.records["feature"], minlength=n_features) > 0


def fire(
    conditions: Conditions,
    borders: np.ndarray,
    table: Table,
    rows: np.ndarray,
    n_features: int,
    workers: Workers,
) -> Any:
    """A boolean `[row, rule]` CSR array. A rule's conditions lie between two `borders`."""
    is_used, blocks = features_of(conditions, n_features), {}

    def run(span: slice) -> None:
        sheet = read_sheet(table, rows[span], is_used, blank_marks(conditions))
        masks = np.empty((len(borders) - 1, sheet.values.shape[1] // WORD), np.int64)
        ends = np.zeros(sheet.values.shape[1], np.int64)
        _meet(sheet, conditions, borders, masks, ends)
        counts, ends = ends[: span.stop - span.start], np.cumsum(ends)
        rules = np.empty(ends[-1], np.int32)
        _list_rules(masks, ends, rules)
        blocks[span.start] = counts, rules[: counts.sum()]

    workers.run(run, spans_of(len(rows), _BLOCK_ROWS))
    counts, rules = map(np.concatenate, zip(*(blocks[key] for key in sorted(blocks)), strict=True))
    starts = np.append(0, np.cumsum(counts))
    starts = starts.astype(np.int32 if len(rules) < 2**31 else np.int64)
    return sparse.csr_array(
        (np.ones(len(rules), bool), rules, starts), (len(rows), len(borders) - 1)
    )


@compiled
def _meet(
    sheet: Sheet, conditions: Conditions, borders: Array, masks: Array, counts: Array
) -> None:
    for rule in range(len(masks)):
        mask = masks[rule]
        fill(mask, -1)
        for condition in conditions.records[borders[rule] : borders[rule + 1]]:
            narrow(sheet, condition, conditions.categories, mask)
        for word in range(len(mask)):
            bits = mask[word]
            while bits:
                counts[at(word * WORD + lowest_bit(bits))] += 1
                bits &= bits - 1


@compiled
def _list_rules(masks: Array, ends: Array, rules: Array) -> None:
    for rule in range(len(masks) - 1, -1, -1):
        for word in range(masks.shape[1]):
            bits = masks[rule, word]
            while bits:
                row = at(word * WORD + lowest_bit(bits))
                ends[row] -= 1
                rules[at(ends[row])] = rule
                bits &= bits - 1
