"""Error-based pruning. Bottom up, a split gives way to a leaf, or to its heaviest branch's subtree,
if that is expected to make no more errors on the split's rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, unit_of
from gputree.engine.fixed_point import weight_scale
from gputree.engine.lists import is_stopped
from gputree.engine.records import NONE, Array, Record
from gputree.engine.table import Table
from gputree.jit import compiled, inlined
from gputree.pruning.descent import (
    ENTRY,
    Descent,
    advance,
    descent_of,
    enter,
    heaviest_group,
    visited,
    write_parents,
)
from gputree.pruning.pessimism import Confidence, expected_errors
from gputree.sketch import Sketch, sketch_of, tree_of
from gputree.tree import Tree
from gputree.workers import Workers

_SLACK = 0.1  # errors that the smaller tree may add
_QUICK_VISITS = 1 << 20


class Rows(NamedTuple):
    """The training rows that have weight."""

    numbers: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class _Books(NamedTuple):
    confidence: Confidence
    case: float  # the integer weight of one
    raises: int
    weights: Array  # [node, class]
    found: Array  # [class]: in the latest run
    stop: tuple


def prune_by_errors(
    tree: Tree,
    table: Table,
    rows: Rows,
    confidence: Confidence,
    raises: bool,
    n_categories: np.ndarray,
    pools: bool,
    workers: Workers,
) -> Tree:
    """With `pools`, the categories that raising brings to a split share one new leaf."""
    case = weight_scale(len(rows.numbers)) / float(unit_of(rows.weights.max()))
    entries = np.empty(len(rows.numbers), ENTRY)
    entries["row"], entries["label"] = rows.numbers, rows.labels
    entries["weight"] = np.maximum(1, rows.weights * case)
    sketch, n_keys, room = sketch_of(tree), max(3, int(n_categories.max()) + 1), 4
    while True:
        descent = descent_of(sketch, tree.max_depth, entries, n_keys, pools, room)
        weights = np.zeros((len(descent.nodes), tree.max_n_classes), np.int64)
        books = _Books(confidence, case, int(raises), weights, weights[0].copy(), workers.stop)
        is_long = len(entries) * tree.node_count > _QUICK_VISITS
        workers.call(partial(_prune, descent, table, books), is_long)
        counts, room = descent.counts[0], 4 * room
        if not counts["is_full"]:
            break
    nodes, links = descent.nodes[: counts["nodes"]], descent.links[: counts["links"]]
    write_parents(descent, parents := np.full(len(nodes), NONE))
    described = nodes["feature"], nodes["threshold"], weights[: len(nodes)] / case
    return tree_of(Sketch(parents, *described, links["child"], links["key"]), tree.n_features)


@inlined
def _weigh(descent: Descent, books: _Books, start: int, stop: int) -> None:
    for label in range(len(books.found)):
        books.found[label] = 0
    for entry in descent.entries[start:stop]:
        books.found[at(entry.label)] += entry.weight


@inlined
def _leaf_errors(books: _Books, weights: Array) -> float:
    total = largest = 0
    for weight in weights:
        total, largest = total + weight, max(largest, weight)
    return expected_errors(books.confidence, total / books.case, (total - largest) / books.case)


@inlined
def _errors_below(
    descent: Descent, table: Table, books: _Books, node: int, start: int, stop: int, joins: bool
) -> float:
    """A subtree's errors on a run or, if that `joins` the rows it has, the errors that it adds."""
    counts, errors = descent.counts[0], 0.0
    floor = counts.depth
    while not (counts.is_full or is_stopped(books.stop)):
        if node != NONE and descent.nodes[node].feature >= 0:
            enter(descent, table, node, start, stop, False)
        else:
            _weigh(descent, books, start, stop)
            if joins and node != NONE:
                errors -= descent.nodes[node].errors
                for label in range(len(books.found)):
                    books.found[label] += books.weights[node, label]
            errors += _leaf_errors(books, books.found)
        while counts.depth > floor and not counts.is_full and not advance(descent, table):
            counts.depth -= 1
        if counts.depth == floor:
            break
        node, start, stop = visited(descent)
    return errors


@inlined
def _errors_if_raised(
    descent: Descent, table: Table, books: _Books, frame: Record, heaviest: Record
) -> float:
    """Where no value is missing, the branch's own rows need not go down again."""
    counts, child = descent.counts[0], heaviest.child
    start, stop, own_stop = frame.start, frame.stop, frame.start + heaviest.size
    joins = frame.n_shared == 0 and not descent.nodes[child].shares
    while True:
        counts.has_shared = 0
        errors = _errors_below(
            descent, table, books, child, own_stop if joins else start, stop, joins
        )
        if not (joins and counts.has_shared):
            return errors + descent.nodes[child].errors * joins
        joins = False


@inlined
def _settle(descent: Descent, table: Table, books: _Books, frame: Record) -> bool:
    """Decide on a split whose branches are pruned. Returns whether one was raised."""
    node, heaviest = descent.nodes[frame.node], heaviest_group(descent, frame)
    node.errors, node.shares, child = 0.0, frame.n_shared > 0, descent.nodes[heaviest.child]
    for group in descent.groups[frame.first : frame.end]:
        node.errors += descent.nodes[group.child].errors
        node.shares |= descent.nodes[group.child].shares
    as_leaf = if_raised = _leaf_errors(books, books.weights[frame.node])
    if books.raises and child.feature >= 0:
        if_raised = _errors_if_raised(descent, table, books, frame, heaviest)
    if as_leaf <= min(node.errors, if_raised) + _SLACK:
        node.feature, node.errors, node.shares = NONE, as_leaf, 0
    elif if_raised <= node.errors + _SLACK:
        node.feature, node.threshold, node.link = child.feature, child.threshold, child.link
        node.size = child.feature = NONE
        return True
    return False


@inlined
def _recount(descent: Descent, books: _Books, node: int, start: int, stop: int) -> bool:
    """Returns whether the node's rows differ from those that it was pruned on, if any."""
    _weigh(descent, books, start, stop)
    differs, descent.nodes[node].size = descent.nodes[node].size != stop - start, stop - start
    for label in range(len(books.found)):
        differs |= books.weights[node, label] != books.found[label]
        books.weights[node, label] = books.found[label]
    return differs


@compiled
def _prune(descent: Descent, table: Table, books: _Books) -> None:
    counts = descent.counts[0]
    node, start, stop = counts.depth, counts.depth, len(descent.entries)
    while not (counts.is_full or is_stopped(books.stop)):
        if _recount(descent, books, node, start, stop):
            if descent.nodes[node].feature >= 0:
                enter(descent, table, node, start, stop, True)
            else:
                descent.nodes[node].errors = _leaf_errors(books, books.found)
        while not counts.is_full:
            if counts.depth == 0 or is_stopped(books.stop):
                return
            if advance(descent, table):
                node, start, stop = visited(descent)
                break
            frame = descent.frames[counts.depth]
            node, start, stop = frame.node, frame.start, frame.stop
            is_raised = _settle(descent, table, books, frame)
            counts.depth -= 1
            if is_raised:
                break
