"""The best cut between the bins of a histogram.

Histograms are cumulative: `histogram[feature, bin]` sums the entries in bins up to `bin`, so each
cut can be judged alone. The last bin adds the missing values, and so holds the node's totals.
"""

from gputree.engine.arithmetic import at
from gputree.engine.criteria import (
    Choice,
    better,
    classes_gain,
    contrast,
    contrast_bar,
    decode,
    encode,
    pair_gain,
)
from gputree.engine.draws import drawn_feature
from gputree.engine.fixed_point import raw_gain
from gputree.engine.records import MISSING_UNSEEN, NONE, Array, Record, Rules
from gputree.jit import inlined

_SMALL_BIN_RATIO = 8


@inlined
def fill_in_weight(rules: Rules, sums: Array) -> None:
    """Among many classes an entry adds only to its class; the bin's weight is their sum."""
    weight = 0
    for channel in range(rules.weighted + 1, len(sums)):
        weight += sums[at(channel)]
    sums[rules.weighted] = weight


@inlined
def _bin_holding(bins: Array, rank: int) -> int:
    """The bin of the entry that has `rank` entries before it."""
    low, high = 0, len(bins) - 1
    while low < high:
        middle = (low + high) >> 1
        if bins[middle, 0] <= rank:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _is_legal(rules: Rules, node: Record, left_size: int) -> bool:
    return min(left_size, node.size - left_size) >= rules.min_leaf


@inlined
def _is_candidate(rules: Rules, node: Record, left_size: int, bin_size: int) -> bool:
    """When every legal cut lies inside one small bin, its edge stands in for them until refined."""
    straddles = max(left_size - bin_size, node.size - left_size) < rules.min_leaf
    stands_in = straddles and _SMALL_BIN_RATIO * bin_size <= node.size and not node.legal_only
    return stands_in or _is_legal(rules, node, left_size)


@inlined
def scan_bins(
    rules: Rules, node: Record, bins: Array, draw: int, first: int, step: int, best: Choice
) -> Choice:
    """The better of `best` and one feature's cuts after bins `first`, `first + step`, ..."""
    n_bins, front = len(bins) - 1, at(rules.weighted)
    total, known = bins[n_bins, rules.weighted :], bins[n_bins - 1, rules.weighted :]
    n_missing = node.size - bins[n_bins - 1, 0]
    weight, total_sum, is_pair = total[0], total[1], len(total) == 2
    bar = contrast_bar(rules, best.gain, weight, total_sum)
    for missing_left in range(2 if n_missing else 1):
        extra_weight = missing_left * (weight - known[0])
        extra_sum = missing_left * (total_sum - known[1])
        for code in range(first, n_bins, step):
            left_weight = bins[at(code), front] + extra_weight
            left_sum = bins[at(code), front + at(1)] + extra_sum
            numerator, denominator = contrast(left_weight, left_sum, weight, total_sum)
            if is_pair and numerator < bar * denominator:
                continue
            below = bins[at(code), 0]
            left_size = below + missing_left * n_missing
            count = below - (bins[at(code - 1), 0] if code else 0)
            if count == 0 or not _is_candidate(rules, node, left_size, count):
                continue
            if is_pair:
                gain = pair_gain(rules, left_weight, left_sum, weight, total_sum)
            else:
                gain = classes_gain(rules, bins[code, rules.weighted :], total, known, missing_left)
            if gain >= best.gain:
                gap = 1 if bins[code + 1, 0] > below else _bin_holding(bins, below) - code
                best = better(rules, best, Choice(gain, gap, encode(draw, missing_left) | code))
                bar = contrast_bar(rules, best.gain, weight, total_sum)
    return best


@inlined
def describe_cut(rules: Rules, node: Record, histogram: Array, best: Choice, cut: Record) -> None:
    cut.feature = cut.split_window = NONE
    if best.code == NONE:
        return
    draw, missing_left, code = decode(best)
    cut.feature = drawn_feature(rules, node.seed, draw)
    bins = histogram[cut.feature]
    below, n_known = bins[code, 0], bins[len(bins) - 2, 0]
    cut.gain = raw_gain(rules, node, bins.shape[1] - rules.weighted, best.gain)
    cut.missing = missing_left if n_known < node.size else MISSING_UNSEEN
    cut.left_size = below + missing_left * (node.size - n_known)
    if not _is_legal(rules, node, cut.left_size):
        cut.gain = -1.0
    cut.low_bin = code
    cut.high_bin = code + best.gap if below < n_known else NONE
    cut.low_span = code - _bin_holding(bins, 0) + 1
    cut.high_span = _bin_holding(bins, n_known - 1) - cut.high_bin + 1
