"""The best subset of one feature's categories, from their tally.

Every search gives the categories keys, sorts them, and takes the best prefix. Missing values are
one more category. The result does not depend on the order of the tally's rows.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import at, ordered_bits, product
from gputree.engine.constraints import is_legal
from gputree.engine.criteria import Sums, imbalance, pair_in, squared_gain
from gputree.engine.draws import cut_seed, hashed_below
from gputree.engine.fixed_point import TARGET_STEPS, is_scaled
from gputree.engine.records import (
    CATEGORY,
    COUNT,
    ENTROPY,
    GINI,
    KEY,
    ORDER,
    SUMS,
    Array,
    Record,
    Rules,
)
from gputree.engine.scores import FORBIDDEN, pair_score, sums_score
from gputree.engine.sweep import clear
from gputree.jit import extension, inlined

FREE_CATEGORIES = 16  # more pay for what they would gain by chance
MOST_ENUMERATED = 8  # categories whose subsets are all tried where an order may miss the best
NO_SIDES = np.zeros((1, 1), np.uint8)  # where no cut is a subset: see `windows.subset_mark`
_PROJECTIONS = 3
_ROUNDING_MARGIN = 1e-8
_ROW_MASK = 0xFFFFFFFF


class Tallies(NamedTuple):
    rows: Array
    spans: Array  # [node, feature]: the start and stop of its rows
    squares: Array  # [node]: the sum of its `square_term`s


class Subset(NamedTuple):
    """The first `n_left` categories of a sorted tally. There are none if no subset can win."""

    n_left: int
    score: float
    credit: float  # the share of its score that its price leaves it; 0 or less for none


@extension
def has_subsets(rules: Rules, feature: int) -> bool:
    return rules.extras.features[feature].n_categories != 0


@inlined
def tally_code(category: float) -> int:
    return 0 if math.isnan(category) else int(category) + 1


@inlined
def square_scale(rules: Rules) -> float:
    """Makes integers of squared targets, whose sum does not overflow. Classes need no squares."""
    scale = 1.0 if is_scaled(rules) else rules.weight_scale / (TARGET_STEPS * TARGET_STEPS)
    return 0.0 if rules.n_classes else scale / rules.n_outputs


@inlined
def square_term(rules: Rules, weight: int, target: int, scale: float) -> int:
    """An entry's squared integer target over its weight."""
    square = float(target) * float(target) * scale
    return int(square / float(weight) if rules.weighted else square)


@inlined
def sorted_row(tally: Array, rank: int) -> int:
    return tally[at(rank), ORDER] & _ROW_MASK


@inlined
def _move(tally: Array, row: int, sign: int, left: Array) -> int:
    """Add a category to `left`, or take it out. Returns the change in entries."""
    for channel in range(len(left)):
        left[channel] += sign * tally[at(row), SUMS + channel]
    return sign * tally[at(row), COUNT]


@inlined
def _score(rules: Rules, node: Record, feature: int, sums: Sums, left_size: int) -> float:
    if not is_legal(rules, node, left_size):
        return FORBIDDEN
    if len(sums.total) == 2:
        return pair_score(rules, node, feature, pair_in(sums, 1))
    return sums_score(rules, node, sums)


@inlined
def is_priced(rules: Rules, feature: int) -> bool:
    return rules.extras.features[feature].price > 0.0


@inlined
def is_priced_out(rules: Rules, node: Record, feature: int, n_present: int) -> bool:
    """Whether a node has so many categories that no gain can pay for them."""
    return rules.extras.features[feature].price * (n_present - 2) >= node.size


@inlined
def _price(rules: Rules, node: Record, feature: int, n_present: int, total: Array) -> float:
    """The squared gain that so many categories would owe to chance, and then some."""
    if not is_priced(rules, feature) or rules.is_random:  # a drawn subset is not fitted to chance
        return 0.0
    spread = 0.0 if rules.n_classes else node.squares / square_scale(rules)
    widest = 0.0
    for channel in range(1, len(total)):
        share = total[channel] / total[0]
        spread += product(float(total[channel]), 1.0 - share if rules.n_classes else -share)
        widest = max(widest, product(float(total[channel]), min(1.0, 2.0 - share - share)))
    if rules.n_classes:  # one cut explains only the spread in one direction
        spread = min(spread, product(widest, float(rules.n_outputs)))
    rows_worth = rules.extras.features[feature].price * (n_present - 2)
    return product(max(spread, 0.0), rows_worth / node.size)


@inlined
def _cannot_win(rules: Rules, tally: Array, total: Array, price: float, rival: float) -> bool:
    """No subset gains more than a branch for every category would."""
    apart = together = 0.0
    for channel in range(1, len(total)):
        together += product(float(total[channel]), total[channel] / total[0])
    for row in range(len(tally)):
        squares = 0.0
        for channel in range(1, len(total)):
            amount = float(tally[row, SUMS + channel])
            squares += product(amount, amount)
        apart += squares / float(tally[row, SUMS])
    bound = product(apart, 1.0 + _ROUNDING_MARGIN) - together - price
    return rival > 0.0 and bound < (rival if rules.criterion <= GINI else 0.0)


@inlined
def sort_tally(tally: Array) -> None:
    """Shell's sort of the KEY and ORDER columns, with ties in the order of categories."""
    for row in range(len(tally)):
        tally[row, ORDER] = tally[row, CATEGORY] << 32 | row
    step = len(tally)
    while step > 1:
        step = step * 5 // 11 if step > 10 else 1
        for row in range(step, len(tally)):
            key, order, place = tally[at(row), KEY], tally[at(row), ORDER], row
            while place >= step:
                other_key, other_order = (
                    tally[at(place - step), KEY],
                    tally[at(place - step), ORDER],
                )
                if other_key < key or (other_key == key and other_order < order):
                    break
                tally[at(place), KEY], tally[at(place), ORDER] = other_key, other_order
                place -= step
            tally[at(place), KEY], tally[at(place), ORDER] = key, order


@inlined
def _key_by_enumeration(rules: Rules, node: Record, feature: int, tally: Array, sums: Sums) -> None:
    """Try every subset, in Gray's order, and put the best one first."""
    ranks = 0  # four bits for each row: how many categories precede its own
    for row in range(len(tally)):
        for other in range(len(tally)):
            ranks += int(tally[other, CATEGORY] < tally[row, CATEGORY]) << 4 * row
    best_score, best_members, members, left_size = FORBIDDEN, 0, 0, 0
    clear(sums.left)
    for step in range(1, 1 << len(tally) - 1):
        row = 0
        while 1 << (ranks >> 4 * row & 15) != step & -step:
            row += 1
        members ^= 1 << row
        left_size += _move(tally, row, 1 if members >> row & 1 else -1, sums.left)
        score = _score(rules, node, feature, sums, left_size)
        if score > best_score:
            best_score, best_members = score, members
    for row in range(len(tally)):
        tally[row, KEY] = 1 - (best_members >> row & 1)


@inlined
def _start_projecting(tally: Array, sums: Sums) -> None:
    """Put the category that gains most by itself on the left."""
    best_row, best_gain = 0, -1.0
    for row in range(len(tally)):
        gain = squared_gain(Sums(tally[row, SUMS:], sums.total, sums.total, 0))
        is_earlier = tally[row, CATEGORY] < tally[best_row, CATEGORY]
        if gain > best_gain or (gain == best_gain and is_earlier):
            best_row, best_gain = row, gain
    clear(sums.left)
    _move(tally, best_row, 1, sums.left)


@inlined
def _key_by_projection(tally: Array, sums: Sums) -> None:
    """Order categories along the line from the right side's means to the left side's."""
    for row in range(len(tally)):
        along = 0.0
        for channel in range(1, len(sums.total)):
            along -= product(imbalance(pair_in(sums, channel)), float(tally[row, SUMS + channel]))
        tally[row, KEY] = ordered_bits(along / float(tally[row, SUMS]) + 0.0)


@inlined
def _key_by_chance(node: Record, feature: int, tally: Array) -> int:
    """Toss a coin for each category. Returns how many go left, which is neither none nor all."""
    seed, n_left = cut_seed(node.seed, feature), 0
    for row in range(len(tally)):
        tally[row, KEY] = hashed_below(seed, tally[row, CATEGORY], 1 << 30)
        n_left += tally[row, KEY] >> 29 ^ 1
    return min(max(n_left, 1), len(tally) - 1)


@inlined
def _best_prefix(
    rules: Rules, node: Record, feature: int, tally: Array, sums: Sums, only: int
) -> tuple[int, float]:
    """Its length and score, with its sums left in `sums.left`. With `only`, just that length."""
    best_length, best_score, left_size = 0, FORBIDDEN, 0
    clear(sums.left)
    for length in range(1, len(tally)):
        left_size += _move(tally, sorted_row(tally, length - 1), 1, sums.left)
        if only == 0 or length == only:
            score = _score(rules, node, feature, sums, left_size)
            if score > best_score:
                best_length, best_score = length, score
    for rank in range(best_length, len(tally) - 1):
        _move(tally, sorted_row(tally, rank), -1, sums.left)
    return best_length, best_score


@inlined
def best_subset(
    rules: Rules, node: Record, feature: int, tally: Array, sums: Sums, rival: float
) -> Subset:
    """Sorts the tally and fills `sums.left`, unless it is sure to score less than `rival`."""
    price = _price(rules, node, feature, len(tally), sums.total)
    has_credit = not is_priced_out(rules, node, feature, len(tally))
    is_hopeless = not has_credit and rival > 0.0
    if len(tally) < 2 or is_hopeless or _cannot_win(rules, tally, sums.total, price, rival):
        return Subset(0, FORBIDDEN, 1.0)
    is_pair = len(sums.total) == 2
    forbids_none = rules.min_leaf == 1 and rules.extras.min_weight == 0.0
    order_is_exact = is_pair and forbids_none and rules.criterion <= ENTROPY
    only = n_projections = 0
    if rules.is_random:
        only = _key_by_chance(node, feature, tally)
    elif len(tally) <= MOST_ENUMERATED and not order_is_exact:
        _key_by_enumeration(rules, node, feature, tally, sums)
    elif is_pair:
        for row in range(len(tally)):
            tally[row, KEY] = ordered_bits(tally[row, SUMS + 1] / tally[row, SUMS])
    else:
        _start_projecting(tally, sums)
        n_projections = _PROJECTIONS
    n_left, score = 0, FORBIDDEN
    for _ in range(max(1, n_projections)):
        if n_projections:
            _key_by_projection(tally, sums)
        sort_tally(tally)
        n_left, score = _best_prefix(rules, node, feature, tally, sums, only)
        if n_left == 0:
            return Subset(0, FORBIDDEN, 1.0)
    credit = 1.0 - price / squared_gain(sums) if price > 0.0 else 1.0
    return Subset(n_left, score, credit if has_credit else min(credit, 0.0))


@inlined
def standing_of(subset: Subset, gap: int) -> tuple[float, int]:
    """A subset's score and gap among other cuts. One with no credit is a last resort."""
    if subset.credit > 0.0:
        return subset.score * subset.credit, gap
    return 0.0, int(max(subset.credit, -1e6) * 1e6) - 1
