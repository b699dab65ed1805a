"""Growing a classic tree, whose rows with a missing value go down every branch in part.

Children that share entries cannot lie side by side in their parent's place. They stay *closed*
until the rest is grown. Then they get entries and codes of their own, and grow as the roots of a
new *generation*, as a forest's trees do. The last made goes first, which bounds the memory.
"""

from typing import Any, NamedTuple

import numpy as np

from gputree.backend import Device
from gputree.engine.classic.records import Method
from gputree.engine.classic.trials import TOLERANCE
from gputree.engine.fixed_point import measure_extent, raw_weight
from gputree.engine.pieces import starts_of
from gputree.engine.records import NODE, NONE, Array, Entries, Rules, join_records
from gputree.engine.table import Picked, Table
from gputree.grow import grower
from gputree.grow.branching import BranchingNodes
from gputree.grow.draft import Draft
from gputree.grow.grower import Growth, exact_rows, roots_of
from gputree.jit import compiled
from gputree.workers import Workers, spans_by

GENERATION_BYTES = 64 << 20
_ENTRY_BYTES = 64  # without its codes


class _Waiting(NamedTuple):
    """Some closed nodes, and what is left of the generation that made them."""

    closed: np.ndarray
    rules: Rules
    entries: Entries  # on the host
    rows: np.ndarray  # in the table, of the entries' rows
    codes: Any  # the backend's, or None


def grow_classic(
    backend: Device,
    rules: Rules,
    method: Method,
    growth: Growth,
    table: Table,
    n_rows: int,
    usual_weight: float,
    workers: Workers,
) -> Draft:
    """The backend has been started. `table` is on the host, and `usual_weight` the median."""
    (n_entries,) = growth.sizes
    draft, roots, waiting = Draft(rules, method, n_entries), roots_of(growth), list[_Waiting]()
    roots["parent"], rows = 0, np.arange(n_rows, dtype=np.int32)
    is_binned = n_entries > grower.EXACT_TABLE_ROWS
    border = exact_rows(rules) if is_binned else n_entries
    # Less than half a usual row is a leaf, or very heavy rows could be shared out without end.
    least = max(2 * method.min_cases - TOLERANCE, usual_weight / 2)
    while True:
        is_large = roots["size"] > border
        small = roots[~is_large]
        if is_large.any():
            own = growth._replace(sizes=[int(roots["size"].sum())])
            large = BranchingNodes(backend, rules, own, method, draft, workers)
            small = join_records([small, large.split_all(roots[is_large])], NODE)
        if len(small):
            small = small[np.argsort(-small["size"], kind="stable")]
            draft.add_subtrees(small, *backend.grow_branches(small, method))
        entries = backend.host_entries()
        closed = draft.settle(rules, Picked(table, rows, table.is_double), entries, least)
        for batch in _batches(closed, rules.n_features):
            needs_codes = batch["size"][0] + batch["n_shared"][0] > border
            codes = backend.current_codes() if needs_codes else None
            waiting.append(_Waiting(batch, rules, entries, rows, codes))
        if not waiting:
            return draft
        rules = rules._replace(weighted=1)
        roots, rows = _open(backend, rules, draft, waiting.pop())


def _batches(closed: np.ndarray, n_features: int) -> list[np.ndarray]:
    """Of about equal size, with the largest nodes in the first."""
    if not len(closed):
        return []
    sizes = closed["size"] + closed["n_shared"]
    order, total = np.argsort(-sizes, kind="stable"), int(sizes.sum())
    count = -(-total * (_ENTRY_BYTES + n_features) // GENERATION_BYTES)
    return [closed[order[span]] for span in spans_by(starts_of(sizes[order]) * count // total)]


def _open(
    backend: Device, rules: Rules, draft: Draft, waiting: _Waiting
) -> tuple[np.ndarray, np.ndarray]:
    """Start a generation. Returns its roots, and its rows' numbers in the table."""
    closed, roots = waiting.closed, np.zeros(len(waiting.closed), NODE)
    roots["size"], roots["parent"] = closed["size"] + closed["n_shared"], closed["number"]
    roots["start"], roots["depth"] = (
        starts_of(roots["size"]),
        draft.branches["depth"][closed["number"]],
    )
    roots["slot"], count = NONE, int(roots["size"].sum())
    entries = Entries(np.empty(count, np.int32), np.empty(count), np.empty(count))
    old_rules, plain = (own._replace(extras=()) for own in (waiting.rules, rules))
    _share_out(old_rules, plain, waiting.entries, closed, entries, roots)
    draft.open(roots)
    sources, rows = entries.rows, waiting.rows[entries.rows]
    entries = entries._replace(rows=np.arange(count, dtype=np.int32))
    backend.start_on(entries, rules, rows, waiting.codes, sources)
    return roots, rows


@compiled
def _share_out(
    old_rules: Rules, rules: Rules, old: Entries, closed: Array, new: Entries, roots: Array
) -> None:
    for index, root in enumerate(roots):
        node, place = closed[index], root.start
        for start, size, share in (
            (node.start, node.size, 1.0),
            (node.shared_start, node.n_shared, node.share),
        ):
            for position in range(start, start + size):
                new.rows[place], new.targets[place] = old.rows[position], old.targets[position]
                new.weights[place] = raw_weight(old_rules, old, position) * share
                place += 1
        root.low, root.high, root.heaviest = measure_extent(rules, new, root.start, place, 1, 0)
