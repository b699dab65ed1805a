"""Small nodes that draw few of many features. Each sorts those alone, and keeps no list.

Without a subtree's own places there are no gaps, so this serves only `Rules.first_wins`. It finds
the splits that dividing presorted lists would.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.cpu.network import BLOCK, sort_first
from gputree.engine import subtree
from gputree.engine.arithmetic import choose, ordered_bits, wide
from gputree.engine.choices import is_too_late, no_choice
from gputree.engine.draws import drawn_feature
from gputree.engine.lists import Listed, Scratch, Subtree, is_constant, is_stopped, search_list
from gputree.engine.records import NONE, Array, Rules
from gputree.engine.subtree import ITEM_MASK, KEY_SHIFT
from gputree.engine.sweep import MISSING_FLAG, PLACE_SHIFT
from gputree.jit import inlined
from gputree.table import Table, value_at

_LOW_HALF = 0xFFFFFFFF
_LAST_PLACE = 0x7FFFFFFF


class DrawnLists(NamedTuple):
    items: Array  # two lists: the best draw's so far, and the next one's
    low_halves: Array  # [entry]: the bits of a float64 that its place leaves out


def make_lists(longest: int) -> DrawnLists:
    return DrawnLists(np.empty((2, longest + BLOCK), np.int64), np.empty(longest, np.uint32))


@inlined
def _single_place(value: float) -> int:
    bits = wide(np.float32(value).view(np.int32))
    return bits ^ (bits >> 31 & _LAST_PLACE)


@inlined
def _list_feature(table: Table, work: Subtree, feature: int, items: Array, lows: Array) -> None:
    node, rows = work.stack[0], work.entries.rows
    members = work.order[node.start : node.start + node.size]
    for position in range(len(members)):
        index = members[position]
        value = value_at(table, rows[index], feature)
        if table.is_double:
            bits = ordered_bits(value)
            place, lows[index] = bits >> PLACE_SHIFT, bits & _LOW_HALF
        else:
            place = _single_place(value)
        missing = _LAST_PLACE << PLACE_SHIFT | MISSING_FLAG
        items[position] = choose(math.isnan(value), missing, place << PLACE_SHIFT) | index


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


def split_by_draws(
    lists: DrawnLists, rules: Rules, table: Table, work: Subtree, scratch: Scratch, count: int
) -> bool:
    """Search the open node, and write its split as number `count`, if it is worth making."""
    node, split, best, free = work.stack[0], work.splits[count], no_choice(), 0
    for draw in range(rules.n_features):
        if is_too_late(rules, best, draw) or is_stopped(scratch.stop):
            break
        feature, items = drawn_feature(rules, node.seed, draw), lists.items[free]
        _list_feature(table, work, feature, items, lists.low_halves)
        _sort_list(table, items, node.size, lists.low_halves)
        if not is_constant(items[: node.size]):
            listed, before = Listed(items[: node.size], feature, draw, NONE, 0), best.code
            best = search_list(rules, table, work, listed, scratch, best)
            if best.code != before:
                split.feature, free = feature, 1 - free
    if best.code == NONE:
        return False
    ranked = lists.items[1 - free, : node.size]
    return subtree.record_choice(rules, table, work, ranked, scratch, best, split)
