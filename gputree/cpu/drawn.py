"""Small nodes that draw few of their features or cuts. Each sorts its own draws.

Without a subtree's own places there are no gaps, so this serves only `Rules.first_wins`. It finds
the splits that dividing presorted lists would.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.cpu.intrinsics import prefetch_row
from gputree.cpu.network import BLOCK, sort_first
from gputree.cpu.single_cut import try_without_sorting
from gputree.engine import subtree
from gputree.engine.arithmetic import ordered_bits, wide
from gputree.engine.choices import is_too_late, no_choice
from gputree.engine.criteria import Pair, pair_gain
from gputree.engine.draws import drawn_feature
from gputree.engine.fixed_point import is_scaled
from gputree.engine.lists import Listed, Scratch, Subtree, is_constant, is_stopped, search_list
from gputree.engine.records import ENTROPY, NONE, Array, Entries, Record, Rules
from gputree.engine.subtree import ITEM_MASK, KEY_SHIFT
from gputree.engine.sweep import MISSING_FLAG, PLACE_SHIFT
from gputree.jit import inlined
from gputree.table import Table, value_at

_LOW_HALF = 0xFFFFFFFF
_LAST_PLACE = 0x7FFFFFFF


class DrawnLists(NamedTuple):
    items: Array  # two lists: the best draw's so far, and the next one's
    features: Array  # [draw]
    rows: Array  # the open node's
    values: Array  # theirs, in one feature
    low_halves: Array  # [entry]: the bits of a float64 that its place leaves out


def make_lists(longest: int, n_features: int) -> DrawnLists:
    items, rows = np.empty((2, longest + BLOCK), np.int64), np.empty(longest, np.int32)
    return DrawnLists(
        items, np.empty(n_features, np.int64), rows, np.empty(longest), np.empty(longest, np.uint32)
    )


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
def _list_values(table: Table, values: Array, members: Array, items: Array, lows: Array) -> None:
    missing = _LAST_PLACE << PLACE_SHIFT | MISSING_FLAG
    for position in range(len(members)):
        value = values[position]
        place = ordered_bits(value) >> PLACE_SHIFT if table.is_double else _single_place(value)
        head = missing if math.isnan(value) else place << PLACE_SHIFT
        items[position] = head | members[position]
    for position in range(len(members) if table.is_double else 0):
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


@inlined
def _sort_list(table: Table, items: Array, size: int, lows: Array) -> None:
    for turn in range(2):
        sort_first(items, size)
        if turn:
            _keys_to_places(items[:size])
        elif table.is_double and _hides_a_difference(items[:size], lows):
            _key_by_low_halves(items[:size], lows)
        else:
            break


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
    for draw in range(rules.max_features):  # side by side, their hashes overlap
        lists.features[draw] = drawn_feature(rules, node.seed, draw)
    perfect, is_listed = _perfect_score(rules, work, scratch), True
    for draw in range(rules.n_features + 1):
        # A last turn lists the best feature, if its cut was found without a list.
        is_last = (
            best.score >= perfect or is_too_late(rules, best, draw) or draw == rules.n_features
        )
        if (is_last and is_listed) or is_stopped(scratch.stop):
            break
        if draw >= rules.max_features and not is_last:
            lists.features[draw] = drawn_feature(rules, node.seed, draw)
        feature = wide(split.feature) if is_last else lists.features[draw]
        items, before = lists.items[free], best.code
        for position in range(len(values)):  # a loop that only reads lets cache misses overlap
            values[position] = value_at(table, lists.rows[position], feature)
        listed = Listed(items[: node.size], feature, draw, NONE, 0)
        needs_list = is_last
        if not is_last:
            needs_list, best = try_without_sorting(rules, work, values, listed, scratch, best)
        if needs_list:
            _list_values(table, values, members, items, lists.low_halves)
            _sort_list(table, items, node.size, lists.low_halves)
            if is_last:
                free, is_listed = 1 - free, True
                break
            if not is_constant(listed.ranked):
                best = search_list(rules, table, work, listed, scratch, best)
        if best.code != before:
            split.feature, free, is_listed = feature, 1 - free, needs_list
            if subtree.is_decided(rules, node, feature, best, draw):
                perfect = best.score
    if best.code == NONE or not is_listed:
        return False
    ranked = lists.items[1 - free, : node.size]
    return subtree.record_choice(rules, table, work, ranked, scratch, best, split)
