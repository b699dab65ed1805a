"""Conditions, and the rows that meet them as a bit for each. A missing value meets none."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.engine.arithmetic import at, wide
from gputree.engine.pieces import positions_in
from gputree.engine.records import Array, Record, record
from gputree.engine.table import Table, value_at
from gputree.jit import compiled, inlined
from gputree.tree import Tree

WORD = 64
AT_MOST, ABOVE, AMONG = range(3)
CONDITION = record(feature="i4", kind="i4", threshold="f8", start="i8", stop="i8")


class Conditions(NamedTuple):
    records: Array
    categories: Array  # those of one that is AMONG lie from its `start` to its `stop`

    def only(self, numbers: np.ndarray) -> "Conditions":
        records = self.records[numbers]
        counts = records["stop"] - records["start"]
        places, stops = positions_in(records["start"], counts), np.cumsum(counts)
        records["start"], records["stop"] = stops - counts, stops
        return Conditions(records, self.categories[places])


class Sheet(NamedTuple):
    """Some rows' values, by column."""

    values: Array  # [column, row], with NaN up to a whole word
    columns: Array  # [feature]: its column
    marks: Array  # [category]: zeros between uses, and the last one always


def conditions_of(tree: Tree) -> Conditions:
    """For each node, the one that leads from its parent to it. The root's means nothing."""
    records, routes = np.zeros(tree.node_count, CONDITION), tree.nodes.routes[tree.parents]
    records["feature"], records["threshold"] = routes["feature"], routes["threshold"]
    records["feature"][0] = 0
    is_first = np.arange(tree.node_count) == tree.parents + 1
    records["kind"] = np.where(
        np.isnan(routes["threshold"]), AMONG, np.where(is_first, AT_MOST, ABOVE)
    )
    _, categories, children = tree.branches
    counts = np.bincount(children, minlength=tree.node_count)
    records["stop"] = np.cumsum(counts)
    records["start"] = records["stop"] - counts * (records["kind"] == AMONG)
    return Conditions(records, categories[np.argsort(children, kind="stable")].astype(np.int32))


def blank_marks(conditions: Conditions) -> np.ndarray:
    return np.zeros(conditions.categories.max(initial=0) + 2, np.uint8)


def read_sheet(table: Table, rows: np.ndarray, is_used: np.ndarray, marks: np.ndarray) -> Sheet:
    features = np.flatnonzero(is_used)
    values = np.empty((len(features), -(-len(rows) // WORD) * WORD))
    values[:, len(rows) :] = np.nan
    _read(table, rows, features, values)
    return Sheet(values, np.cumsum(is_used) - 1, marks)


@compiled
def _read(table: Table, rows: Array, features: Array, values: Array) -> None:
    for first in range(0, len(rows), WORD):
        for column, feature in enumerate(features):
            for place in range(first, min(first + WORD, len(rows))):
                values[column, at(place)] = value_at(table, rows[at(place)], feature)


@intrinsic
def lowest_bit(_typing: Any, _word: Any) -> Any:
    """The place of a nonzero word's lowest one."""

    def emit(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        return builder.cttz(operands[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@inlined
def _bits_between(values: Array, first: int, low: float, high: float) -> int:
    bits = 0
    for bit in range(WORD):
        value = values[at(first + bit)]
        bits |= wide((low <= value) & (value <= high)) << bit
    return bits


@inlined
def narrow(sheet: Sheet, condition: Record, categories: Array, mask: Array) -> None:
    """Clear the bits of the rows that do not meet a condition."""
    values = sheet.values[sheet.columns[condition.feature]]
    listed = categories[condition.start : condition.stop]
    if len(listed) < 2:
        low, high = -math.inf, condition.threshold
        if condition.kind == ABOVE:
            low, high = math.nextafter(high, math.inf), math.inf
        elif condition.kind == AMONG:
            low = high = float(listed[0])
        for word in range(len(mask)):
            if mask[word]:
                mask[word] &= _bits_between(values, word * WORD, low, high)
        return
    marks, last = sheet.marks, float(len(sheet.marks) - 1)
    for category in listed:
        marks[category] = 1
    for word in range(len(mask)):
        bits = 0
        for bit in range(WORD if mask[word] else 0):
            value = values[at(word * WORD + bit)]
            bits |= wide(marks[at(int(value if (value >= 0.0) & (value < last) else last))]) << bit
        mask[word] &= bits
    for category in listed:
        marks[category] = 0


@inlined
def fill(mask: Array, word: int) -> None:
    for place in range(len(mask)):
        mask[place] = word
