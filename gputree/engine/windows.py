"""Refining a cut: exact search among the raw values of the two bins beside it."""

import math
from typing import Any, NamedTuple

from gputree.engine.arithmetic import at, choose, count_below, is_fragile, midpoint, wide
from gputree.engine.choices import Choice, decode, no_choice
from gputree.engine.criteria import Pair, Sums
from gputree.engine.fixed_point import raw_gain
from gputree.engine.records import MISSING_LEFT, NONE, Array, Entries, Record, Rules
from gputree.engine.scores import needs_settling, settle
from gputree.engine.subsets import tally_code
from gputree.engine.sweep import PLACE_SHIFT, Amounts, Sweep, reach, store_amounts, sweep
from gputree.jit import extension, inlined

# Each entry of a node being split gets a mark. Bit 0 is its side of the cut between the bins.
LEFT, RIGHT, LOW_WINDOW, HIGH_WINDOW = range(4)


class Gathered(NamedTuple):
    """The entries of some windows, each window's contiguous and sorted by value."""

    values: Array
    positions: Array  # in `Entries`
    ranked: Array  # the rest are filled by `load_window`
    amounts: Amounts


@inlined
def mark_of(cut: Record, code: Any, missing_code: int) -> int:
    mark = choose(code > cut.low_bin, RIGHT, LEFT)
    mark = choose((code == missing_code) & (cut.missing == MISSING_LEFT), LEFT, mark)
    return mark | choose((code == cut.low_bin) | (code == cut.high_bin), LOW_WINDOW, 0)


@inlined
def subset_mark(sides: Array, cut: Record, category: float) -> int:
    """`sides[cut.subset]` holds the mark of missing values, then that of each category."""
    return wide(sides[at(cut.subset), at(tally_code(category))])


@inlined
def cut_between_bins(cut: Record, lower: float, upper: float) -> None:
    """Give a cut its threshold, from the node's nearest values on its two sides."""
    parts_missing = cut.high_bin == NONE
    cut.threshold = math.inf if parts_missing else midpoint(lower, upper)
    if cut.subset != NONE:
        cut.threshold = math.nan
    elif not parts_missing:
        cut.is_fragile = is_fragile(lower, cut.threshold, upper)


@inlined
def take_window(cut: Record, window: Record) -> None:
    """Move a cut into a window, if that has a better one."""
    if window.score > (cut.score if cut.gain >= 0.0 else -1.0):
        cut.score, cut.gain, cut.middle = window.score, window.gain, window.middle
        cut.threshold, cut.left_size = window.threshold, window.left_size
        cut.split_window, cut.is_fragile = window.side, window.is_fragile


@inlined
def load_window(
    rules: Rules,
    node: Record,
    entries: Entries,
    window: Record,
    found: Gathered,
    start: int,
    stop: int,
) -> None:
    """Make entries `start` to `stop` of a window into a sorted list."""
    values = found.values[window.offset : window.offset + window.size]
    place = count_below(values, values[min(start, window.size - 1)])
    for index in range(start, stop):
        if values[index] != values[place]:
            place = index
        item = window.offset + index
        found.ranked[item] = place << PLACE_SHIFT | item
        store_amounts(rules, node, entries, found.positions[item], found.amounts, item)


@inlined
def before_window(bins: Array, cut: Record, window: Record, channel: int) -> int:
    """One channel's sum over the entries that go left whichever cut in the window is taken."""
    code = cut.low_bin - 1 + window.side
    before = bins[code, channel] if code >= 0 else 0
    if cut.missing == MISSING_LEFT:
        before += bins[len(bins) - 1, channel] - bins[len(bins) - 2, channel]
    return before


@inlined
def sweep_window(
    rules: Rules,
    node: Record,
    bins: Array,
    cut: Record,
    window: Record,
    found: Gathered,
    start: int,
    stop: int,
    left: Array,
) -> Choice:
    """The best cut after one of entries `start` to `stop`. `left` holds the sums before them."""
    n_before, size = before_window(bins, cut, window, 0), bins[len(bins) - 1, 0]
    stop = max(start, min(stop, window.size - 1, size - rules.min_leaf - n_before))
    first_cut = rules.min_leaf - 1 - n_before
    ranked = found.ranked[window.offset : window.offset + window.size]
    total = bins[len(bins) - 1 - (cut.n_shared > 0), rules.weighted :]
    if cut.least_side:
        first_cut = reach(ranked, found.amounts, start, stop, 1, cut.least_side - left[0])
        stop = reach(ranked, found.amounts, start, stop, 1, total[0] - cut.least_side - left[0] + 1)
    span = Sweep(start, stop, first_cut, cut.feature, 0, 0)
    return sweep(rules, node, ranked, span, found.amounts, Sums(left, total, total, 0), no_choice())


@extension
def _settle_window(
    rules: Rules, node: Record, bins: Array, cut: Record, window: Record, found: Gathered, last: int
) -> None:
    if needs_settling(rules, cut.feature):
        left_weight = before_window(bins, cut, window, rules.weighted)
        left_sum = before_window(bins, cut, window, rules.weighted + 1)
        for item in range(window.offset, last + 1):
            left_weight += found.amounts.weights[item]
            left_sum += found.amounts.targets[item]
        total = bins[len(bins) - 1, rules.weighted :]
        pair = Pair(left_weight, left_sum, total[0], total[1])
        window.gain, window.middle = settle(rules, node, pair, window.gain)


@inlined
def describe_window(
    rules: Rules,
    node: Record,
    bins: Array,
    cut: Record,
    window: Record,
    found: Gathered,
    best: Choice,
) -> None:
    window.score = best.score
    if best.code != NONE:
        position = decode(best)[2]
        item = window.offset + position
        window.gain = raw_gain(rules, node, bins.shape[1] - rules.weighted, best.score)
        _settle_window(rules, node, bins, cut, window, found, item)
        lower, upper = found.values[item], found.values[item + 1]
        window.threshold = midpoint(lower, upper)
        window.is_fragile = is_fragile(lower, window.threshold, upper)
        window.left_size = before_window(bins, cut, window, 0) + position + 1
