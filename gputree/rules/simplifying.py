"""A rule for each leaf: the conditions on its path, less those that it is no worse without."""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import LN2, at, choose
from gputree.engine.classic.trials import TOLERANCE, pair_disorder
from gputree.engine.records import NONE, Array
from gputree.engine.table import Table
from gputree.jit import compiled, inlined
from gputree.nodes import LEAF
from gputree.pruning.pessimism import Confidence, expected_errors
from gputree.pruning.raising import Rows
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
from gputree.tree import Tree
from gputree.workers import Workers, spans_of

_TASK_LEAVES = 64

type Path = tuple[int, tuple[int, ...]]  # a class, and the nodes whose conditions it needs


class _Problem(NamedTuple):
    conditions: Conditions
    parents: Array
    depths: Array
    classes: Array  # [node]
    labels: Array  # [row]
    weights: Array
    confidence: Confidence
    prices: Array


class _Memory(NamedTuple):
    masks: Array  # [depth]: the rows that meet the condition of node `held[depth]`
    held: Array
    spare: Array  # the rows that fail no condition, those that fail one, and the words with such
    sums: Array  # [condition]: the cases and errors that it alone keeps out; last, those let in
    last_seen: Array  # [feature, kind]


def simplify(
    tree: Tree,
    conditions: Conditions,
    table: Table,
    rows: Rows,
    confidence: Confidence,
    prices: np.ndarray,
    workers: Workers,
) -> dict[Path, float]:
    """The leaves' distinct rules, each with the cases that it covers.

    A condition must gain its node's price in bits. Without `prices`, it must lower the rule's
    expected error rate.
    """
    depths, classes = tree.compute_node_depths() - 1, tree.best_class[:, 0].astype(np.int64)
    described = rows.labels.astype(np.int32), rows.weights, confidence, prices
    problem = _Problem(conditions, tree.parents, depths, classes, *described)
    sheet = read_sheet(table, rows.numbers, tree.is_used, blank_marks(conditions))
    leaves, n_words = np.flatnonzero(tree.children_right == LEAF), sheet.values.shape[1] // WORD
    found = {}

    def run(span: slice) -> None:
        depth = int(depths[leaves[span]].max()) + 1
        memory = _Memory(
            np.empty((depth, n_words), np.int64),
            np.full(depth, NONE),
            np.empty((3, n_words), np.int64),
            np.empty((depth, 2)),
            np.full((tree.n_features, 3), NONE),
        )
        own, kept = sheet._replace(marks=sheet.marks.copy()), np.empty(depth, np.int64)
        for leaf in leaves[span].tolist():
            if not workers.stop[0][0]:
                count = _simplify(problem, own, memory, leaf, kept)
                path = classes.item(leaf), tuple(kept[:count][::-1].tolist())
                found[leaf] = path, memory.sums.item(count, 0)

    workers.run(run, spans_of(len(leaves), _TASK_LEAVES))
    return dict(found[leaf] for leaf in leaves.tolist() if leaf)


@inlined
def _path_to(problem: _Problem, sheet: Sheet, memory: _Memory, leaf: int, kept: Array) -> int:
    """List the conditions from the leaf up, without those that a lower one implies."""
    node, count = leaf, 0
    while node:
        condition, depth = problem.conditions.records[node], problem.depths[node]
        if memory.last_seen[condition.feature, condition.kind] != leaf:
            memory.last_seen[condition.feature, condition.kind] = leaf
            kept[count], count = node, count + 1
            if memory.held[depth] != node:
                memory.held[depth] = node
                fill(memory.masks[depth], -1)
                narrow(sheet, condition, problem.conditions.categories, memory.masks[depth])
        node = problem.parents[node]
    return count


@inlined
def _add_rows(problem: _Problem, label: int, word: int, bits: int, sums: Array) -> None:
    cases = errors = 0.0
    while bits:
        row = at(word * WORD + lowest_bit(bits))
        cases += problem.weights[row]
        errors += problem.weights[row] * choose(problem.labels[row] != label, 1, 0)
        bits &= bits - 1
    sums[0] += cases
    sums[1] += errors


@inlined
def _count_near_misses(problem: _Problem, memory: _Memory, label: int, kept: Array) -> None:
    none, one, busy, sums = memory.spare[0], memory.spare[1], memory.spare[2], memory.sums
    fill(none, -1)
    fill(one, 0)
    none[len(none) - 1] = ~(-2 << (len(problem.labels) - 1) % WORD)  # without the padding
    for node in kept:
        mask = memory.masks[problem.depths[node]]
        for word in range(len(mask)):
            one[word] = one[word] & mask[word] | none[word] & ~mask[word]
            none[word] &= mask[word]
    n_busy = 0
    for word in range(len(one)):
        busy[at(n_busy)] = word
        n_busy += (one[word] | none[word]) != 0
    for turn in range(len(kept) + 1):
        mask = memory.masks[problem.depths[kept[turn]]] if turn < len(kept) else none
        sums[turn, 0] = sums[turn, 1] = 0.0
        for word in busy[:n_busy]:
            bits = one[at(word)] & ~mask[at(word)] if turn < len(kept) else none[at(word)]
            if bits:
                _add_rows(problem, label, word, bits, sums[turn])


@inlined
def _error_rate(problem: _Problem, cases: float, errors: float) -> float:
    return expected_errors(problem.confidence, cases, errors) / cases if cases > 0.0 else 1.0


@inlined
def _worth(problem: _Problem, node: int, inside: Array, outside: Array) -> float:
    """A condition's, from the cases and errors that the rule takes and that it alone keeps out."""
    cases, errors = inside[0] + outside[0], inside[1] + outside[1]
    if not len(problem.prices):
        return _error_rate(problem, cases, errors) - _error_rate(problem, inside[0], inside[1])
    apart = pair_disorder(inside[1], inside[0]) + pair_disorder(outside[1], outside[0])
    gain = (pair_disorder(errors, cases) - apart) / LN2
    helps = outside[1] * inside[0] > inside[1] * outside[0]
    return (gain if helps else -gain) - problem.prices[node]


@compiled
def _simplify(problem: _Problem, sheet: Sheet, memory: _Memory, leaf: int, kept: Array) -> int:
    """Returns how many conditions are `kept`. One always is, unless the leaf is the root."""
    count, sums = _path_to(problem, sheet, memory, leaf, kept), memory.sums
    while count:
        _count_near_misses(problem, memory, problem.classes[leaf], kept[:count])
        dropped, least = NONE, TOLERANCE
        for turn in range(count if count > 1 else 0):
            worth = _worth(problem, kept[turn], sums[count], sums[turn])
            if worth <= least:
                dropped, least = turn, worth
        if dropped == NONE:
            break
        count -= 1
        for turn in range(dropped, count):
            kept[turn] = kept[turn + 1]
    return count
