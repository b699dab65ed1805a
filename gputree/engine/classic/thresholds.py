"""One feature's best threshold among its known values: from a histogram, or from a sorted list."""

from gputree.engine.choices import Choice, encode, no_choice
from gputree.engine.classic.records import Method
from gputree.engine.classic.trials import (
    Scale,
    least_information,
    least_side,
    open_cases,
    scale_of,
    threshold_penalty,
    threshold_spread,
    write_trial,
)
from gputree.engine.criteria import Sums, pair_gain, pair_in, sums_gain
from gputree.engine.cuts import describe_cut, gap_above
from gputree.engine.records import NONE, Array, Record, Rules
from gputree.engine.scores import clears, score_bar
from gputree.engine.sweep import INDEX_MASK, Amounts, Sweep, clear, gap_after, reach, sweep
from gputree.jit import inlined


@inlined
def _is_edge(rules: Rules, bins: Array, code: int, least: int) -> bool:
    """Whether this bin holds entries, and the cut above it leaves both sides enough."""
    left, known = bins[code, rules.weighted], bins[len(bins) - 2, rules.weighted]
    return min(left, known - left) >= least and bins[code, 0] > (bins[code - 1, 0] if code else 0)


@inlined
def rate_bins(
    rules: Rules,
    method: Method,
    node: Record,
    histogram: Array,
    feature: int,
    trial: Record,
    cut: Record,
) -> None:
    bins, last = histogram[feature], histogram.shape[1] - 1
    known, total = bins[last - 1, rules.weighted :], bins[last, rules.weighted :]
    scale, best, n_cuts = scale_of(rules, node, total), no_choice(), 0
    trial.code, trial.cases = NONE, open_cases(method, scale, total)
    least = least_side(rules, method, scale, known[0])
    for code in range(last if trial.cases and method.n_categories[feature] == 0 else 0):
        n_cuts += _is_edge(rules, bins, code, least)
    penalty = threshold_penalty(scale, max(1, n_cuts))
    needed, found = least_information(method, scale, penalty), NONE
    for code in range(last if n_cuts else 0):
        sums = Sums(bins[code, rules.weighted :], known, known, 0)
        pair, is_pair = pair_in(sums, 1), len(total) == 2
        if is_pair and not clears(rules, score_bar(rules, node, needed, known[0], known[1]), pair):
            continue
        if _is_edge(rules, bins, code, least):
            information = pair_gain(rules, pair) if is_pair else sums_gain(rules, sums)
            if information > needed:
                needed, found = information, code
    if found != NONE:
        best = Choice(needed, gap_above(bins, found), encode(feature, 0) | found)
        spread = threshold_spread(scale, bins[found, rules.weighted], known[0])
        write_trial(scale, needed, penalty, spread, found, trial)
    describe_cut(rules, node, histogram, best, cut)
    cut.n_shared, cut.least_side = node.size - bins[last - 1, 0], least


@inlined
def rate_thresholds(
    rules: Rules,
    method: Method,
    node: Record,
    scale: Scale,
    known: Array,
    amounts: Amounts,
    sums: Sums,
    trial: Record,
) -> None:
    """`known` is the list of the entries that have a value, and `sums.total` their sums."""
    least, last = least_side(rules, method, scale, sums.total[0]), len(known) - 1
    first_cut = reach(known, amounts, 0, len(known), 1, least)
    stop, n_cuts = reach(known, amounts, last, -1, -1, least), 0
    for position in range(first_cut, stop):
        n_cuts += gap_after(known, position) != 0
    if n_cuts == 0:
        return
    penalty = threshold_penalty(scale, n_cuts)
    clear(sums.left)
    # Starting from the penalty, the sweep's cheap bound passes over nearly every cut of noise.
    floor = Choice(least_information(method, scale, penalty), 0, NONE)
    best = sweep(rules, node, known, Sweep(0, stop, first_cut, 0, 0, 0), amounts, sums, floor)
    if best.code != NONE:
        left_weight = 0
        for position in range(best.code + 1):
            left_weight += amounts.weights[known[position] & INDEX_MASK]
        spread = threshold_spread(scale, left_weight, sums.total[0])
        write_trial(scale, best.score, penalty, spread, best.code, trial)
