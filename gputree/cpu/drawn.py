"""Small nodes that draw few of their features or cuts. Each sorts its own draws.

Without a subtree's own places there are no gaps, so this serves only `Rules.first_wins`. It finds
the splits that dividing presorted lists would.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.cpu.intrinsics import prefetch_row
from gputree.cpu.network import BLOCK, sort_first
from gputree.cpu.single_cut import record_without_sorting, try_without_sorting
from gputree.engine import subtree
from gputree.engine.arithmetic import at, ordered_bits, wide
from gputree.engine.choices import is_too_late, no_choice
from gputree.engine.criteria import Pair, pair_gain
from gputree.engine.draws import drawn_feature
from gputree.engine.fixed_point import has_outputs, is_scaled
from gputree.engine.lists import Listed, Scratch, Subtree, is_constant, is_stopped, search_list
from gputree.engine.records import ENTROPY, NONE, Array, Entries, Record, Rules
from gputree.engine.subtree import ITEM_MASK, KEY_SHIFT
from gputree.engine.sweep import MISSING_FLAG, PLACE_SHIFT, Amounts, clear
from gputree.engine.table import Table, value_at
from gputree.jit import compiled, extension, inlined

_LOW_HALF = 0xFFFFFFFF
_LAST_PLACE = 0x7FFFFFFF
_ENTRIES_PER_CODE = 2  # from which counting is quicker than sorting


class DrawnLists(NamedTuple):
    items: Array  # two lists: the best draw's so far, and the next one's
    features: Array  # [draw]
    rows: Array  # the open node's
    amounts: Amounts  # theirs
    values: Array  # theirs, in one feature
    low_halves: Array  # [entry]: the bits of a float64 that its place leaves out


def make_lists(longest: int, n_draws: int) -> DrawnLists:
    items, rows = np.empty((2, longest + BLOCK), np.int64), np.empty(longest, np.int32)
    by_entry = (
        Amounts(*np.empty((2, longest), np.int64)),
        np.empty(longest),
        np.empty(longest, np.uint32),
    )
    return DrawnLists(items, np.empty(n_draws, np.int64), rows, *by_entry)


def fetch_rows(
    lists: DrawnLists, _rules: Rules, table: Table, entries: Entries, root: Record, _job: int
) -> DrawnLists:
    for row in entries.rows[: root.size]:
        prefetch_row(table, row)
    return lists


@inlined
def _single_place(value: float) -> int:
    bits = wide(np.float32(value).view(np.int32))
    return bits ^ (bits >> 31 & _LAST_PLACE)


@inlined
def _list_values(is_double: int, values: Array, members: Array, items: Array, lows: Array) -> None:
    missing = _LAST_PLACE << PLACE_SHIFT | MISSING_FLAG
    for position in range(len(members)):
        value = values[position]
        place = ordered_bits(value) >> PLACE_SHIFT if is_double else _single_place(value)
        head = missing if math.isnan(value) else place << PLACE_SHIFT
        items[position] = head | members[position]
    for position in range(len(members) if is_double else 0):
        lows[members[position]] = ordered_bits(values[position]) & _LOW_HALF


@inlined
def _hides_a_difference(ranked: Array, lows: Array) -> bool:
    hides = False
    for position in range(len(ranked) - 1):
        item, following = ranked[position], ranked[position + 1]
        if item >> PLACE_SHIFT == following >> PLACE_SHIFT:
            hides |= lows[item & ITEM_MASK] != lows[following & ITEM_MASK]
    return hides


@inlined
def _key_by_low_halves(ranked: Array, lows: Array) -> None:
    """An item becomes its place's rank, its low half, whether it is missing, and its index."""
    rank, previous = 0, ranked[0] >> PLACE_SHIFT
    for position in range(len(ranked)):
        item = ranked[position]
        rank, previous = rank + (item >> PLACE_SHIFT != previous), item >> PLACE_SHIFT
        key = (rank << PLACE_SHIFT | lows[item & ITEM_MASK]) << 1 | (item & MISSING_FLAG != 0)
        ranked[position] = key << KEY_SHIFT | item & ITEM_MASK


@inlined
def _keys_to_places(ranked: Array) -> None:
    place, previous = 0, ranked[0] >> KEY_SHIFT
    for position in range(len(ranked)):
        key, index = ranked[position] >> KEY_SHIFT, ranked[position] & ITEM_MASK
        place, previous = place + (key != previous), key
        ranked[position] = place << PLACE_SHIFT | (key & 1) * MISSING_FLAG | index


@compiled
def _make_list(is_double: int, values: Array, members: Array, items: Array, lows: Array) -> None:
    """Turn the members' values into a sorted list. It is not inlined, because the sort is long."""
    _list_values(is_double, values, members, items, lows)
    for turn in range(2):
        sort_first(items, len(members))
        if turn:
            _keys_to_places(items[: len(members)])
        elif is_double and _hides_a_difference(items[: len(members)], lows):
            _key_by_low_halves(items[: len(members)], lows)
        else:
            break


@extension
def _list_by_counting(
    rules: Rules, feature: int, values: Array, members: Array, items: Array, counts: Array
) -> bool:
    """As `_make_list` for a feature of few categories, but a category's entries are in no order."""
    n_codes = rules.extras.features[feature].n_categories + 1  # the last is for missing values
    if not 1 < n_codes <= len(values) // _ENTRIES_PER_CODE or has_outputs(rules):
        return False
    clear(counts[:n_codes])
    for value in values:
        counts[at(n_codes - 1 if math.isnan(value) else int(value))] += 1
    start = 0
    for code in range(n_codes):
        counts[code], start = start, start + counts[code]
    for position, value in enumerate(values):
        code = n_codes - 1 if math.isnan(value) else int(value)
        head = code << PLACE_SHIFT | (code == n_codes - 1) * MISSING_FLAG
        items[counts[at(code)]] = head | members[position]
        counts[at(code)] += 1
    return True


@inlined
def _read_values(table: Table, rows: Array, feature: int, values: Array) -> None:
    """A loop that only reads lets its cache misses overlap."""
    for position in range(len(values)):
        values[position] = value_at(table, rows[position], feature)


@inlined
def _perfect_score(rules: Rules, work: Subtree, scratch: Scratch) -> float:
    """That of a cut which parts two classes. A later draw could only tie with it."""
    if (
        not rules.n_classes
        or len(scratch.left) > 2
        or is_scaled(rules)
        or rules.criterion > ENTROPY
    ):
        return math.inf
    weight, second = work.total[0], work.total[1]
    return pair_gain(rules, Pair(second, second, weight, second))


def split_by_draws(
    lists: DrawnLists, rules: Rules, table: Table, work: Subtree, scratch: Scratch, count: int
) -> bool:
    """Search the open node, and write its split as number `count`, if it is worth making."""
    node, split, best, free = work.stack[0], work.splits[count], no_choice(), 0
    members, values = work.order[node.start : node.start + node.size], lists.values[: node.size]
    for position in range(len(members)):
        lists.rows[position] = work.entries.rows[members[position]]
        lists.amounts.weights[position] = work.amounts.weights[members[position]]
        lists.amounts.targets[position] = work.amounts.targets[members[position]]
    for draw in range(rules.max_features):  # side by side, their hashes overlap
        lists.features[draw] = drawn_feature(rules, node.seed, draw)
    perfect, is_listed = _perfect_score(rules, work, scratch), False
    for draw in range(rules.n_features):
        if is_too_late(rules, best, draw) or is_stopped(scratch.stop):
            break
        is_ready = draw < rules.max_features
        feature = lists.features[draw] if is_ready else drawn_feature(rules, node.seed, draw)
        _read_values(table, lists.rows, feature, values)
        listed, before = Listed(lists.items[free, : node.size], feature, draw, NONE, 0), best.code
        needs_list, best = try_without_sorting(
            rules, work, values, lists.amounts, listed, scratch, best
        )
        if needs_list:
            own = values, members, lists.items[free], lists.low_halves
            if not _list_by_counting(rules, feature, *own):
                _make_list(table.is_double, *own)
            if not is_constant(listed.ranked):
                best = search_list(rules, table, work, listed, scratch, best)
        if best.code != before:
            split.feature, free, is_listed = feature, 1 - free, needs_list
            if best.score >= perfect or subtree.is_decided(rules, node, feature, best, draw):
                break
    if best.code == NONE:
        return False
    items = lists.items[1 - free]
    if not is_listed:
        _read_values(table, lists.rows, wide(split.feature), values)
        if not has_outputs(rules):  # whose frames depend on each child's first entry
            n_sums = len(scratch.left)
            return record_without_sorting(rules, work, values, items, n_sums, best, split)
        _make_list(table.is_double, values, members, items, lists.low_halves)
    return subtree.record_choice(rules, table, work, items[: node.size], scratch, best, split)
