"""Small nodes: one thread sorts a batch of them, then grows each one's subtree in cache."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gputree.cpu.drawn import DrawnLists, fetch_rows, make_lists, split_by_draws
from gputree.cpu.intrinsics import LOOKAHEAD, features_per_line, prefetch_value
from gputree.cpu.partition import copy_entries
from gputree.cpu.state import State
from gputree.engine import bulk, subtree
from gputree.engine.arithmetic import LAST_INTEGER, at, ordered_bits
from gputree.engine.fixed_point import count_sums
from gputree.engine.lists import Scratch, Subtree, narrowed
from gputree.engine.partition import copy_entry
from gputree.engine.records import NODE, SPLIT, Array, Entries, Record, Rules, join_records
from gputree.engine.subtree import ITEM_MASK, KEY_SHIFT, MISSING_KEY, STACK_DEPTH
from gputree.engine.sweep import Amounts
from gputree.engine.table import Table, value_at
from gputree.jit import compiled, dispatched

BATCH_CELLS = 1 << 17
SORTED_DRAWS_RATIO = 2.5  # of features to draws, from which each node sorts its own draws
_QUICK_STEPS = 1 << 25
_FEWEST_CELLS = 1 << 13
_BATCHES_PER_THREAD = 2


class SortedLists(NamedTuple):
    items: Array  # [root, feature, entry]
    spare: Array


def grow_subtrees(
    state: State, nodes: np.ndarray, min_gain: float
) -> tuple[np.ndarray, np.ndarray]:
    rules = state.rules._replace(min_gain=min_gain)
    capacities = subtree.most_splits(rules, nodes)
    counts = np.empty(len(nodes), np.int64)
    found: dict[int, np.ndarray] = {}
    n_sorted = 1 if rules.is_random else rules.max_features
    sorts_draws = rules.first_wins and n_sorted * SORTED_DRAWS_RATIO <= rules.n_features
    n_lists = rules.max_features if sorts_draws else rules.n_features

    def grow(span: slice) -> None:
        roots = nodes[span]
        longest = int(roots["size"][0])
        lists = make_lists(longest, rules.max_features) if sorts_draws else presort(state, roots)
        left = np.empty(count_sums(rules), np.int64)
        tally = np.empty(subtree.tally_shape(rules, state.n_categories, longest), np.int64)
        work = blank_subtree(state, longest, np.uint8, np.empty(capacities[span].sum(), SPLIT))
        count = _grow(
            rules,
            state.table,
            state.entries,
            roots,
            lists,
            work,
            Scratch(left, tally, state.workers.stop, bulk.make_room(longest)),
            counts[span],
        )
        found[span.start] = work.splits[:count]

    run_batches(state, grow, nodes["size"], n_lists)
    return join_records([found[start] for start in sorted(found)], SPLIT), counts


def blank_subtree(state: State, longest: int, side_type: type, splits: np.ndarray) -> Subtree:
    rules = state.rules
    total, class_index = np.empty((2, count_sums(rules)), np.int64)
    return Subtree(
        state.spare,
        Amounts(np.empty(longest, np.int64), np.empty(longest * rules.n_outputs, np.int64)),
        np.empty(longest, np.uint32),
        np.empty(longest, side_type),
        np.empty(STACK_DEPTH, NODE),
        total,
        class_index,
        np.empty(rules.n_features, np.int64),
        splits,
    )


def presort(state: State, roots: np.ndarray) -> SortedLists:
    lists = np.empty((len(roots), state.rules.n_features, roots["size"][0]), np.int64)
    dropped = np.empty(lists.shape, np.uint16)
    _list_items(state.table, state.entries.rows, roots, lists, dropped)
    lists.sort()
    if state.table.is_double and _extend_keys(roots, lists, dropped):
        lists.sort()
    return SortedLists(lists, np.empty(lists.shape[2], np.int64))


def run_batches(state: State, grow: Callable[[slice], None], sizes: Array, n_lists: int) -> None:
    # A lopsided subtree takes time with the square of its rows.
    are_long = int(sizes[0]) ** 2 * n_lists * count_sums(state.rules) > _QUICK_STEPS
    share = int(sizes.sum()) * n_lists // (_BATCHES_PER_THREAD * state.workers.n_threads)
    cells = min(BATCH_CELLS, max(_FEWEST_CELLS, share))
    state.workers.run(grow, _batches(sizes, cells // n_lists), are_long)


def _batches(sizes: np.ndarray, n_entries: int) -> list[slice]:
    """Each batch is sorted as one array, padded to its first and largest node."""
    borders = [0]
    while borders[-1] < len(sizes):
        borders.append(borders[-1] + max(1, n_entries // sizes.item(borders[-1])))
    return [slice(*pair) for pair in pairwise(borders)]


@compiled
def _list_items(table: Table, rows: Array, roots: Array, lists: Array, dropped: Array) -> None:
    """The index takes the place of a key's last bits, which are zero in a float32."""
    (_, n_features, longest), width = lists.shape, features_per_line(table)
    for job, root in enumerate(roots):
        own = rows[root.start : root.start + root.size]
        for first in range(0, n_features, width):
            stop = min(first + width, n_features)
            for index in range(len(own)):
                later = own[min(index + LOOKAHEAD, len(own) - 1)]
                prefetch_value(table, later, first)
                prefetch_value(table, later, stop - 1)
                for feature in range(first, stop):
                    key = ordered_bits(value_at(table, own[index], feature))
                    lists[job, at(feature), index] = key & ~ITEM_MASK | index
                    if table.is_double:
                        dropped[job, at(feature), index] = key & ITEM_MASK
        for feature in range(n_features):
            for index in range(root.size, longest):
                lists[job, feature, at(index)] = LAST_INTEGER


@compiled
def _extend_keys(roots: Array, lists: Array, dropped: Array) -> bool:
    """Where a sorted list's keys hide a difference, key it by rank and then by the dropped bits.

    Returns whether there was such a list.
    """
    changed = False
    for job, root in enumerate(roots):
        for feature in range(lists.shape[1]):
            items, bits, hides = lists[job, feature, : root.size], dropped[job, feature], False
            for position in range(len(items) - 1):
                item, following = items[position], items[position + 1]
                differ = bits[item & ITEM_MASK] != bits[following & ITEM_MASK]
                hides |= differ & (item >> KEY_SHIFT == following >> KEY_SHIFT)
            previous, rank, changed = MISSING_KEY, 0, changed | hides
            for position in range(len(items) * hides):
                key, index = items[position] >> KEY_SHIFT, items[position] & ITEM_MASK
                if key != MISSING_KEY:
                    rank, previous = rank + (key != previous), key
                    items[position] = (rank << KEY_SHIFT | bits[index]) << KEY_SHIFT | index
    return changed


@dispatched({DrawnLists: fetch_rows})
def open_lists(
    lists: Any, rules: Rules, _table: Table, entries: Entries, root: Record, job: int
) -> Any:
    """One subtree's lists, as those of root 0."""
    for feature in range(rules.n_features):
        subtree.rank_list(rules, entries, root, lists.items[job, feature, : root.size])
    return SortedLists(lists.items[job:], lists.spare)


@dispatched({DrawnLists: split_by_draws})
def _split(
    lists: Any, rules: Rules, table: Table, work: Subtree, scratch: Scratch, count: int
) -> bool:
    best = subtree.search_node(rules, table, work, lists.items[0], scratch, (0, rules.n_features))
    return subtree.record_split(rules, table, work, lists.items[0], scratch, best, count)


@dispatched({DrawnLists: lambda *_: None})
def _divide_lists(lists: Any, work: Subtree) -> None:
    node = work.stack[0]
    for feature in range(lists.items.shape[1]):
        ranked = lists.items[0, feature, node.start : node.start + node.size]
        subtree.divide_list(ranked, work.goes_left, lists.spare)


@compiled
def _grow(
    rules: Rules,
    table: Table,
    entries: Entries,
    roots: Array,
    all_lists: Any,
    memory: Subtree,
    room: Scratch,
    counts: Array,
) -> int:
    """Returns the number of splits written."""
    first = 0
    for job, root in enumerate(roots):
        copy_entries(rules, entries, root.start, root.start + root.size, memory.entries)
        work = subtree.rooted_at(rules, memory, root, first)
        lists = open_lists(all_lists, rules, table, work.entries, root, job)
        subtree.plant_root(work, root)
        waiting, count = 1, 0
        while waiting:
            n_sums = subtree.open_node(rules, work, waiting)
            waiting -= 1
            if not _split(lists, rules, table, work, narrowed(room, n_sums), count):
                continue
            before, waiting = waiting, subtree.push_children(rules, work, waiting, count)
            count += 1
            if waiting > before:
                _divide_lists(lists, work)
        for index in range(root.size):
            copy_entry(rules, work.entries, work.order[index], entries, root.start + index)
        counts[job] = count
        first += count
    return first
