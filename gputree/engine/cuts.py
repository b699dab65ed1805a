"""The best cut between the bins of a histogram.

Histograms are cumulative: `histogram[feature, bin]` sums the entries in bins up to `bin`, so each
cut can be judged alone. The last bin adds the missing values, and so holds the node's totals.
"""

from gputree.engine.arithmetic import at, count_below
from gputree.engine.choices import Allowed, Choice, better, decode, encode
from gputree.engine.constraints import is_legal
from gputree.engine.criteria import Pair, Sums, pair_in
from gputree.engine.draws import cut_seed, drawn_feature, hashed_below, hashed_between
from gputree.engine.fixed_point import has_outputs, raw_gain
from gputree.engine.records import MISSING_UNSEEN, NONE, Array, Record, Rules
from gputree.engine.scores import (
    clears,
    needs_settling,
    pair_score,
    score_bar,
    settle,
    sums_score,
)
from gputree.engine.subsets import has_subsets
from gputree.jit import adjustment, extension, inlined

_SMALL_BIN_RATIO = 8


@inlined
def implies_weight(rules: Rules) -> bool:
    """Among many classes an entry adds only to its class, and a bin's weight is their sum."""
    return rules.n_classes > 2 and not has_outputs(rules)


@inlined
def fill_in_weight(rules: Rules, sums: Array) -> None:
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
def gap_above(bins: Array, code: int) -> int:
    """The steps to the next bin that holds entries."""
    below = bins[code, 0]
    return 1 if bins[code + 1, 0] > below else _bin_holding(bins, below) - code


@inlined
def _is_candidate(rules: Rules, node: Record, left_size: int, bin_size: int) -> bool:
    """When every legal cut lies inside one small bin, its edge stands in for them until refined."""
    straddles = max(left_size - bin_size, node.size - left_size) < rules.min_leaf
    stands_in = straddles and _SMALL_BIN_RATIO * bin_size <= node.size and not node.legal_only
    return (stands_in and not rules.is_random) or is_legal(rules, node, left_size)


@adjustment
def _drawn_edge(
    rules: Rules, node: Record, feature: int, bins: Array, borders: Array, every: Allowed
) -> Allowed:
    """The random splitter tries one edge: that above a value drawn evenly from the node's bins.

    The borders of a zoomed feature's bins are not kept, so there every edge is as likely.
    """
    n_known = bins[len(bins) - 2, 0]
    if not rules.is_random or n_known == 0:
        return every
    lowest, highest = _bin_holding(bins, 0), _bin_holding(bins, n_known - 1)
    seed = cut_seed(node.seed, feature)
    drawn = lowest + hashed_below(seed, 0, highest - lowest)
    if not node.zoomed >> (feature & 63) & 1:
        value = hashed_between(seed, 0, borders[feature, lowest], borders[feature, highest + 1])
        drawn = max(lowest, min(count_below(borders[feature, 1:], value), highest - 1))
    code = _bin_holding(bins, bins[drawn, 0] - 1)
    side = hashed_below(seed, 1, every.stop_side) if lowest < highest else 0
    return Allowed(code, code + 1, side, side + 1)


@inlined
def _sums_at(rules: Rules, bins: Array, code: int, missing_left: int) -> Sums:
    sums = bins[:, rules.weighted :]
    return Sums(sums[code], sums[len(bins) - 1], sums[len(bins) - 2], missing_left)


@inlined
def draws_held(rules: Rules, node: Record) -> tuple[int, int]:
    """The first draw in a node's histogram, and one past the last."""
    width = rules.n_drawn if rules.n_drawn else rules.n_features
    return node.first_draw, min(node.first_draw + width, rules.n_features)


@inlined
def _column_of(rules: Rules, node: Record, draw: int, feature: int) -> int:
    return draw - node.first_draw if rules.n_drawn else feature


@inlined
def scan_bins(
    rules: Rules,
    node: Record,
    histogram: Array,
    borders: Array,
    draw: int,
    first: int,
    step: int,
    best: Choice,
) -> Choice:
    """The better of `best` and one feature's cuts after bins `first`, `first + step`, ..."""
    feature = drawn_feature(rules, node.seed, draw)
    if has_subsets(rules, feature):
        return best
    bins = histogram[_column_of(rules, node, draw, feature)]
    n_bins, front = len(bins) - 1, at(rules.weighted)
    total, known = bins[n_bins, rules.weighted :], bins[n_bins - 1, rules.weighted :]
    n_missing = node.size - bins[n_bins - 1, 0]
    weight, total_sum, is_pair = total[0], total[1], len(total) == 2
    bar = score_bar(rules, node, best.score, weight, total_sum)
    allowed = _drawn_edge(
        rules, node, feature, bins, borders, Allowed(0, n_bins, 0, 2 if n_missing else 1)
    )
    for missing_left in range(allowed.first_side, allowed.stop_side):
        extra_weight = missing_left * (weight - known[0])
        extra_sum = missing_left * (total_sum - known[1])
        for code in range(allowed.first + first, allowed.stop, step):
            left_weight = bins[at(code), front] + extra_weight
            cut = Pair(left_weight, bins[at(code), front + at(1)] + extra_sum, weight, total_sum)
            if is_pair and not clears(rules, bar, cut):
                continue
            below = bins[at(code), 0]
            left_size = below + missing_left * n_missing
            count = below - (bins[at(code - 1), 0] if code else 0)
            if count == 0 or not _is_candidate(rules, node, left_size, count):
                continue
            if is_pair:
                score = pair_score(rules, node, feature, cut)
            else:
                sums = Sums(bins[code, rules.weighted :], total, known, missing_left)
                score = sums_score(rules, node, sums)
            if score >= best.score:
                found = Choice(score, gap_above(bins, code), encode(draw, missing_left) | code)
                best = better(rules, best, found)
                bar = score_bar(rules, node, best.score, weight, total_sum)
    return best


@extension
def _settle_cut(rules: Rules, node: Record, bins: Array, best: Choice, cut: Record) -> None:
    if needs_settling(rules, cut.feature):
        _, missing_left, code = decode(best)
        pair = pair_in(_sums_at(rules, bins, code, missing_left), 1)
        cut.gain, cut.middle = settle(rules, node, pair, cut.gain)


@inlined
def describe_cut(rules: Rules, node: Record, histogram: Array, best: Choice, cut: Record) -> None:
    cut.feature = cut.split_window = cut.subset = NONE
    cut.score, cut.gap, cut.code = best
    cut.tree = node.tree
    if best.code == NONE:
        return
    draw, missing_left, code = decode(best)
    cut.feature = drawn_feature(rules, node.seed, draw)
    cut.column = _column_of(rules, node, draw, cut.feature)
    bins = histogram[cut.column]
    below, n_known = bins[code, 0], bins[len(bins) - 2, 0]
    cut.gain = raw_gain(rules, node, bins.shape[1] - rules.weighted, best.score)
    _settle_cut(rules, node, bins, best, cut)
    cut.missing = missing_left if n_known < node.size else MISSING_UNSEEN
    cut.left_size = below + missing_left * (node.size - n_known)
    if not is_legal(rules, node, cut.left_size):
        cut.gain = -1.0
    cut.low_bin = code
    cut.high_bin = code + best.gap if below < n_known else NONE
    cut.low_span = code - _bin_holding(bins, 0) + 1
    cut.high_span = _bin_holding(bins, n_known - 1) - cut.high_bin + 1
