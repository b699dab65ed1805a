"""The best cut of an open node in one feature's sorted list, and where it sends each entry."""

import math
from typing import Any, NamedTuple

from gputree.engine.arithmetic import at, is_fragile, midpoint, wide
from gputree.engine.bulk import suits_bulk, sweep_in_bulk
from gputree.engine.choices import Allowed, Choice, better, decode, encode, tie_strength
from gputree.engine.criteria import Sums
from gputree.engine.draws import cut_seed, hashed_below, hashed_between
from gputree.engine.fixed_point import raw_gain
from gputree.engine.records import (
    CATEGORY,
    COUNT,
    KEY,
    MISSING_UNSEEN,
    NONE,
    SUMS,
    Array,
    Entries,
    Record,
    Rules,
)
from gputree.engine.scores import FORBIDDEN
from gputree.engine.subsets import (
    Subset,
    best_subset,
    has_subsets,
    is_priced,
    is_priced_out,
    sorted_row,
    standing_of,
)
from gputree.engine.sweep import (
    INDEX_MASK,
    MISSING_FLAG,
    PLACE_SHIFT,
    Amounts,
    Sweep,
    add_entry,
    clear,
    gap_after,
    sweep,
)
from gputree.engine.table import Table, value_at
from gputree.jit import adjustment, extension, inlined


class Subtree(NamedTuple):
    """A subtree's working memory. Entries are numbered from its first."""

    entries: Entries
    amounts: Amounts  # in the open node's frame
    order: Array  # entry numbers, each node's contiguous
    goes_left: Array
    stack: Array  # NODE records: the open node, then those that wait
    total: Array  # the open node's row of sums, over the classes that it has
    class_index: Array  # each class's index among those
    uses: Array  # each feature's splits between the subtree's root and the open node
    splits: Array


class Scratch(NamedTuple):
    """One searching thread's own memory."""

    left: Array  # as long as the open node's row of sums
    tally: Array
    stop: Any  # `Workers.stop` on the CPU, and () on a GPU
    bulk: Any  # likewise, `bulk.make_room`


class Listed(NamedTuple):
    """One feature of the open node. In a sparse list, one weightless item stands for the zeros."""

    ranked: Array
    feature: int
    draw: int
    zeros_at: int
    n_zeros: int


@inlined
def narrowed(scratch: Scratch, n_sums: int) -> Scratch:
    return Scratch(scratch.left[:n_sums], scratch.tally, scratch.stop, scratch.bulk)


@extension
def is_stopped(stop: tuple) -> bool:
    """Whether the fit has been given up. Searches then find nothing, so that subtrees end."""
    return stop[0][0] != 0


@inlined
def is_constant(ranked: Array) -> bool:
    return ranked[0] >> PLACE_SHIFT == ranked[at(len(ranked) - 1)] >> PLACE_SHIFT


@inlined
def count_known(ranked: Array) -> int:
    count = len(ranked)
    while ranked[at(count - 1)] & MISSING_FLAG:
        count -= 1
    return count


@inlined
def _sums_of(work: Subtree, scratch: Scratch) -> Sums:
    total = work.total[: len(scratch.left)]
    return Sums(scratch.left, total, total, 0)


@inlined
def _value_in(table: Table, work: Subtree, listed: Listed, position: int) -> float:
    if position == listed.zeros_at:
        return 0.0
    return value_at(table, work.entries.rows[listed.ranked[position] & INDEX_MASK], listed.feature)


@inlined
def _drawn_threshold(table: Table, work: Subtree, listed: Listed, n_known: int) -> float:
    low, high = _value_in(table, work, listed, 0), _value_in(table, work, listed, n_known - 1)
    return hashed_between(cut_seed(work.stack[0].seed, listed.feature), 0, low, high)


@adjustment
def drawn_cut(rules: Rules, table: Table, work: Subtree, listed: Listed, every: Allowed) -> Allowed:
    """The random splitter tries one threshold, drawn evenly between the node's extremes."""
    if not rules.is_random:
        return every
    threshold = _drawn_threshold(table, work, listed, every.stop)
    last, above = 0, every.stop
    while above - last > 1:
        middle = (last + above) >> 1
        if _value_in(table, work, listed, middle) <= threshold:
            last = middle
        else:
            above = middle
    seed = cut_seed(work.stack[0].seed, listed.feature)
    side = hashed_below(seed, 1, every.stop_side) if above < every.stop else 0
    return Allowed(last, last + 1, side, side + 1)


@inlined
def every_cut(ranked: Array) -> Allowed:
    n_known = count_known(ranked)
    return Allowed(0, n_known, 0, 2 if n_known < len(ranked) else 1)


@inlined
def search_list(
    rules: Rules, table: Table, work: Subtree, listed: Listed, scratch: Scratch, best: Choice
) -> Choice:
    """The better of `best` and the cuts of a list that is not constant."""
    if has_subsets(rules, listed.feature):
        return _search_subsets(rules, work, listed, scratch, best)
    node, ranked, sums = work.stack[0], listed.ranked, _sums_of(work, scratch)
    every = every_cut(ranked)
    allowed, n_known = drawn_cut(rules, table, work, listed, every), every.stop
    for missing_left in range(allowed.first_side, allowed.stop_side):
        for is_past_zeros in range(2 if listed.n_zeros else 1):
            start, stop, n_hidden = 0, listed.zeros_at if listed.n_zeros else n_known, 0
            first, end = n_known, len(ranked) if missing_left else n_known  # the items to sum
            if is_past_zeros:  # then the left sums are the node's, less those on the right
                start, stop, n_hidden = listed.zeros_at, n_known, listed.n_zeros - 1
                first, end = start, n_known if missing_left else len(ranked)
            n_before = n_hidden + missing_left * (len(ranked) - n_known)
            stop = min(stop, allowed.stop, node.size - rules.min_leaf - n_before)
            if stop <= start:
                continue
            clear(sums.left)
            for position in range(first, end):
                add_entry(rules, sums.left, work.amounts, ranked[position] & INDEX_MASK)
            for channel in range(len(sums.left) * is_past_zeros):
                sums.left[channel] = sums.total[channel] - sums.left[channel]
            first_cut = max(allowed.first, rules.min_leaf - 1 - n_before)
            code = encode(listed.draw, missing_left) + n_hidden
            span = Sweep(start, stop, first_cut, listed.feature, work.uses[listed.feature], code)
            if suits_bulk(scratch.bulk, rules, span, sums.total):
                best = sweep_in_bulk(scratch.bulk, rules, ranked, span, work.amounts, sums, best)
            else:
                best = sweep(rules, node, ranked, span, work.amounts, sums, best)
    return best


@inlined
def _tally_pairs(work: Subtree, ranked: Array, tally: Array) -> int:
    """`tally_list` without a branch. Each entry rewrites its category's row."""
    row, place, count, weight, total = -1, -1, 0, 0, 0
    for item in ranked:
        is_same = wide(item >> PLACE_SHIFT == place)
        row, place = row + 1 - is_same, item >> PLACE_SHIFT
        count = count * is_same + 1
        weight = weight * is_same + work.amounts.weights[item & INDEX_MASK]
        total = total * is_same + work.amounts.targets[item & INDEX_MASK]
        own = tally[at(row)]
        own[CATEGORY], own[COUNT], own[SUMS], own[SUMS + 1] = row, count, weight, total
    return row + 1


@inlined
def tally_list(rules: Rules, work: Subtree, ranked: Array, tally: Array, n_sums: int) -> int:
    """Returns the number of categories."""
    if n_sums == 2:
        return _tally_pairs(work, ranked, tally)
    row, place = -1, -1
    for item in ranked:
        if item >> PLACE_SHIFT != place:
            row, place = row + 1, item >> PLACE_SHIFT
            clear(tally[row, COUNT : SUMS + n_sums])
            tally[row, CATEGORY] = row
        tally[at(row), COUNT] += 1
        add_entry(rules, tally[at(row), SUMS : SUMS + n_sums], work.amounts, item & INDEX_MASK)
    return row + 1


@inlined
def subset_of(
    rules: Rules, work: Subtree, listed: Listed, scratch: Scratch, rival: float
) -> tuple[Subset, int]:
    """The list's best subset, and its number of categories. The tally's rows are in list order."""
    tally, n_sums, ranked = scratch.tally, len(scratch.left), listed.ranked
    if rival > 0.0 and is_priced(rules, listed.feature):
        n_present = 1
        for position in range(len(ranked) - 1):
            n_present += gap_after(ranked, position) != 0
        if is_priced_out(rules, work.stack[0], listed.feature, n_present):
            return Subset(0, FORBIDDEN, 1.0), n_present
    count = tally_list(rules, work, ranked, tally, n_sums)
    node, sums = work.stack[0], _sums_of(work, scratch)
    return best_subset(rules, node, listed.feature, tally[:count], sums, rival), count


@inlined
def subset_choice(
    rules: Rules, work: Subtree, listed: Listed, subset: Subset, n_present: int
) -> Choice:
    ranked = listed.ranked
    gap = ((ranked[len(ranked) - 1] >> PLACE_SHIFT) - (ranked[0] >> PLACE_SHIFT)) // (n_present - 1)
    if is_priced(rules, listed.feature):
        gap = 0
    score, strength = standing_of(subset, tie_strength(rules, gap, work.uses[listed.feature]))
    return Choice(score, strength, encode(listed.draw, 0))


@adjustment
def _search_subsets(
    rules: Rules, work: Subtree, listed: Listed, scratch: Scratch, best: Choice
) -> Choice:
    subset, n_present = subset_of(rules, work, listed, scratch, best.score)
    if subset.n_left == 0:
        return best
    return better(rules, best, subset_choice(rules, work, listed, subset, n_present))


@inlined
def send_subset(work: Subtree, ranked: Array, tally: Array, n_left: int) -> int:
    """Fill `goes_left` from a sorted tally. Returns how many entries do."""
    for rank in range(len(tally)):
        tally[sorted_row(tally, rank), KEY] = rank < n_left
    start = left_size = 0
    for row in range(len(tally)):
        for item in ranked[start : start + tally[row, COUNT]]:
            work.goes_left[item & INDEX_MASK] = tally[row, KEY]
        start += tally[row, COUNT]
        left_size += tally[row, COUNT] * tally[row, KEY]
    return left_size


@extension
def _apply_subset(
    rules: Rules, work: Subtree, listed: Listed, scratch: Scratch, split: Record
) -> None:
    subset, n_present = subset_of(rules, work, listed, scratch, -1.0)
    split.gain, split.threshold = subset.score, math.nan
    split.left_size = send_subset(work, listed.ranked, scratch.tally[:n_present], subset.n_left)


@adjustment
def _threshold_taken(
    rules: Rules, table: Table, work: Subtree, listed: Listed, n_known: int, middle: float
) -> float:
    return _drawn_threshold(table, work, listed, n_known) if rules.is_random else middle


@inlined
def describe_choice(
    rules: Rules,
    table: Table,
    work: Subtree,
    ranked: Array,
    scratch: Scratch,
    best: Choice,
    split: Record,
) -> None:
    """`best` is a cut of `split.feature`, whose list is whole. Subsets fill `goes_left`."""
    draw, missing_left, position = decode(best)
    listed, n_known = Listed(ranked, wide(split.feature), draw, NONE, 0), count_known(ranked)
    split.is_fragile = False
    if has_subsets(rules, listed.feature):
        _apply_subset(rules, work, listed, scratch, split)
        missing_left = wide(work.goes_left[ranked[len(ranked) - 1] & INDEX_MASK])
    else:
        split.gain, split.threshold = best.score, math.inf
        split.left_size = position + 1 + missing_left * (len(ranked) - n_known)
        if position + 1 < n_known:
            lower = _value_in(table, work, listed, position)
            upper = _value_in(table, work, listed, position + 1)
            middle = midpoint(lower, upper)
            split.threshold = _threshold_taken(rules, table, work, listed, n_known, middle)
            split.is_fragile = is_fragile(lower, split.threshold, upper)
    split.gain = raw_gain(rules, work.stack[0], len(scratch.left), split.gain)
    split.missing = missing_left if n_known < len(ranked) else MISSING_UNSEEN
