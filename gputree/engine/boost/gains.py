"""The best split of a node in one feature of its histogram.

A cut's *key* is its gain, with the last bits replaced so that the earlier of two equal cuts has
the higher key. The best cut is then a maximum of integers, in any order.
"""

from typing import NamedTuple

from gputree.engine.arithmetic import (
    LAST_INTEGER,
    as_float,
    at,
    bits_of,
    from_bits,
    ordered_bits,
    product,
)
from gputree.engine.boost.losses import CATEGORY_ROWS
from gputree.engine.boost.records import GRADIENT, HESSIAN, MISSING, N_CODES, SIZE, Rules, Scale
from gputree.engine.records import Array, Record
from gputree.jit import inlined

_TURNS = 2 * N_CODES - 1  # a mask: a feature has two cuts for each code
_ROUNDING_MARGIN = 1e-13  # of the parent's score, below which a gain is noise


class Parent(NamedTuple):
    """All that a gain depends on besides the left side, in registers."""

    size: int
    gradient: int
    hessian: int
    floor: float
    ceiling: float
    score: float
    direction: float
    min_leaf: int
    scale: Scale


@inlined
def value_of(scale: Scale, gradient: int, hessian: int, floor: float, ceiling: float) -> float:
    value = -as_float(gradient) / (as_float(hessian) + scale.l2)
    value = value if value > floor else floor
    return value if value < ceiling else ceiling


@inlined
def parent_of(rules: Rules, scale: Scale, node: Record, feature: Record) -> Parent:
    score = product(-float(node.gradient), node.value)
    score += product(abs(score), _ROUNDING_MARGIN)
    sums, direction = (node.size, node.gradient, node.hessian), float(feature.direction)
    return Parent(*sums, node.floor, node.ceiling, score, direction, rules.min_leaf, scale)


@inlined
def _key_of(parent: Parent, size: int, gradient: int, hessian: int, turn: int) -> int:
    """0 for a cut that is not allowed or gains nothing."""
    scale, rest_gradient, rest = parent.scale, parent.gradient - gradient, parent.hessian - hessian
    left = value_of(scale, gradient, hessian, parent.floor, parent.ceiling)
    right = value_of(scale, rest_gradient, rest, parent.floor, parent.ceiling)
    gain = -(product(as_float(gradient), left) + product(as_float(rest_gradient), right))
    gain -= parent.score
    is_allowed = (
        (min(size, parent.size - size) >= parent.min_leaf)
        & (as_float(hessian) >= scale.min_hessian)
        & (as_float(rest) >= scale.min_hessian)
        & (product(parent.direction, right - left) >= 0.0)
        & (gain > 0.0)
    )
    return (bits_of(gain) | _TURNS) - turn if is_allowed else 0


@inlined
def gain_of(key: int) -> float:
    return from_bits(key & ~_TURNS)


@inlined
def _own_sums(bins: Array, code: int) -> tuple[int, int, int]:
    size, gradient, hessian = bins[SIZE, code], bins[GRADIENT, code], bins[HESSIAN, code]
    if code == 0:
        return size, gradient, hessian
    before = code - 1
    return (
        size - bins[SIZE, before],
        gradient - bins[GRADIENT, before],
        hessian - bins[HESSIAN, before],
    )


@inlined
def best_threshold(parent: Parent, bins: Array, n_codes: int, first: int, step: int) -> int:
    """The highest key among the cuts after codes `first`, `first + step`, ..."""
    missing, best = _own_sums(bins, n_codes), 0
    sizes, gradients, hessians = bins[SIZE], bins[GRADIENT], bins[HESSIAN]
    for missing_left in range(2 if missing[0] else 1):
        size, gradient, hessian = missing if missing_left else (0, 0, 0)
        for index in range((n_codes - first + step - 1) // step):
            code = first + index * step
            left = (
                sizes[at(code)] + size,
                gradients[at(code)] + gradient,
                hessians[at(code)] + hessian,
            )
            best = max(best, _key_of(parent, *left, missing_left * N_CODES + code))
    return best


@inlined
def goes_left(cut: Record, code: int) -> int:
    return cut.lefts[at(code >> 6)] >> (code & 63) & 1


@inlined
def _send_missing(rules: Rules, parent: Parent, n_missing: int, is_left: bool, cut: Record) -> None:
    """A node that has no missing value sends later ones to its heavier child."""
    if n_missing == 0:
        is_left = 2 * cut.hessian > parent.hessian if rules.weighted else 2 * cut.size > parent.size
    if is_left:
        cut.lefts[MISSING >> 6] |= 1 << (MISSING & 63)


@inlined
def describe_threshold(
    rules: Rules, parent: Parent, bins: Array, n_codes: int, key: int, cut: Record
) -> None:
    missing_left, code = divmod(~key & _TURNS, N_CODES)
    missing = _own_sums(bins, n_codes)
    cut.size = bins[SIZE, code] + missing_left * missing[0]
    cut.gradient = bins[GRADIENT, code] + missing_left * missing[1]
    cut.hessian = bins[HESSIAN, code] + missing_left * missing[2]
    cut.code = MISSING - 1 if bins[SIZE, code] == parent.size - missing[0] else code
    for word in range(len(cut.lefts)):
        n_bits = cut.code + 1 - 64 * word
        cut.lefts[word] = -1 if n_bits >= 64 else (1 << max(n_bits, 0)) - 1
    _send_missing(rules, parent, missing[0], missing_left != 0, cut)


@inlined
def key_categories(parent: Parent, bins: Array, keys: Array, first: int, step: int) -> None:
    """Key each category, and missing values, by its smoothed mean gradient. Rare ones sort last."""
    rows_per_hessian = parent.size / parent.hessian
    for code in range(first, len(keys), step):
        _, gradient, hessian = _own_sums(bins, code)
        mean = float(gradient) / (float(hessian) + parent.scale.smoothing)
        is_common = product(float(hessian), rows_per_hessian) >= CATEGORY_ROWS
        keys[code] = ordered_bits(mean) & ~MISSING | code if is_common else LAST_INTEGER


@inlined
def rank_categories(keys: Array, order: Array, first: int, step: int) -> None:
    for code in range(first, len(keys), step):
        key, rank = keys[code], 0
        if key != LAST_INTEGER:
            for other in range(len(keys)):
                rank += keys[other] < key
            order[at(rank)] = code


@inlined
def _count_common(keys: Array) -> int:
    count = 0
    for code in range(len(keys)):
        count += keys[code] != LAST_INTEGER
    return count


@inlined
def best_subset(parent: Parent, bins: Array, keys: Array, order: Array) -> int:
    """The left side is up to half of the common categories, from either end of their order."""
    count, best = _count_common(keys), 0
    for from_end in range(2 if count > 1 else 0):
        size = gradient = hessian = 0
        for rank in range((count + 1) // 2 - from_end):
            own = _own_sums(bins, order[count - 1 - rank if from_end else rank])
            size, gradient, hessian = size + own[0], gradient + own[1], hessian + own[2]
            best = max(best, _key_of(parent, size, gradient, hessian, from_end * N_CODES + rank))
    return best


@inlined
def describe_subset(
    rules: Rules, parent: Parent, bins: Array, keys: Array, order: Array, key: int, cut: Record
) -> None:
    (from_end, last), count, n_codes = (
        divmod(~key & _TURNS, N_CODES),
        _count_common(keys),
        len(keys) - 1,
    )
    cut.size = cut.gradient = cut.hessian = cut.code = 0
    for word in range(len(cut.lefts)):
        cut.lefts[word] = 0
    missing_left = False
    for rank in range(last + 1):
        code = order[count - 1 - rank if from_end else rank]
        size, gradient, hessian = _own_sums(bins, code)
        cut.size, cut.gradient, cut.hessian = (
            cut.size + size,
            cut.gradient + gradient,
            cut.hessian + hessian,
        )
        missing_left |= code == n_codes
        if code < n_codes:
            cut.lefts[at(code >> 6)] |= 1 << (code & 63)
    _send_missing(rules, parent, _own_sums(bins, n_codes)[0], missing_left, cut)


@inlined
def best_of(cuts: Array) -> int:
    """The index of the highest gain. On a tie, that of the first feature."""
    best = 0
    for index in range(1, len(cuts)):
        ours, theirs = cuts[best], cuts[index]
        if theirs.gain > ours.gain or (theirs.gain == ours.gain and theirs.feature < ours.feature):
            best = index
    return best
