"""One feature's test on its categories, from their tally: a branch for each, or for each group.

Groups form by merging, again and again, the two that lose the least information. Each stage pays
for saying which grouping it is, and the stage with the best gain ratio wins.
"""

import math
from typing import NamedTuple

from gputree.engine.arithmetic import log, ordered_bits, product, wide
from gputree.engine.classic.records import Method
from gputree.engine.classic.trials import (
    TOLERANCE,
    Scale,
    class_weight,
    count_classes,
    disorder,
    surprise,
    weight_of,
    write_trial,
)
from gputree.engine.records import KEY, NONE, ORDER, SUMS, Array, Record
from gputree.engine.subsets import FREE_CATEGORIES, sort_tally, sorted_row
from gputree.jit import inlined

# Among many classes, a group may merge with so many of those that follow it in the order of
# majority classes. Among two, the next in the order of their shares is always the best.
REACH = 16
WINDOW = 256  # among more groups, each merger is the cheapest of so many, in turn around the chain
_NO_LOSS = 1e-12  # per unit of weight


class _Stage(NamedTuple):
    information: float
    spread: float
    n_heavy: int  # branches that hold `min_cases`


@inlined
def _log_factorial(count: int) -> float:
    """Stirling's formula."""
    size = float(count)
    return product(size + 0.5, log(size)) - size + 0.9189385332046727 + 1.0 / (12.0 * size)


@inlined
def _log_groupings(n_categories: int, n_groups: int) -> float:
    """Two bounds on the ways to group categories: one is close for few groups, one for many."""
    if n_groups == n_categories:
        return 0.0
    by_label = product(float(n_categories), log(float(n_groups))) - _log_factorial(n_groups)
    n_mergers, n_pairs = n_categories - n_groups, float(n_categories * (n_categories - 1) >> 1)
    return min(by_label, product(float(n_mergers), log(n_pairs)) - _log_factorial(n_mergers))


@inlined
def _branch_price(known: Array) -> float:
    """Twice the nats that one more branch gains by chance."""
    n_present = 0
    for label in range(count_classes(known)):
        n_present += class_weight(known, label) > 0
    return n_present - 1.0


@inlined
def _loss(sums: Array, groups: Array, one: int, other: int) -> float:
    weight, merged = sums[one, 0] + sums[other, 0], 0.0
    for label in range(count_classes(sums[one])):
        merged += surprise(
            class_weight(sums[one], label) + class_weight(sums[other], label), weight
        )
    return merged - (groups[one].disorder + groups[other].disorder)


@inlined
def _is_free(sums: Array, groups: Array, row: int) -> bool:
    return groups[row].loss <= product(_NO_LOSS, float(sums[row, 0]))


@inlined
def _find_partner(sums: Array, groups: Array, row: int, reach: int) -> None:
    group, other = groups[row], wide(groups[row].after)
    group.partner, group.loss = NONE, math.inf
    for _ in range(reach):
        if other == NONE or _is_free(sums, groups, row):
            break
        loss = _loss(sums, groups, row, other)
        if loss < group.loss:
            group.partner, group.loss = other, loss
        other = wide(groups[other].after)


@inlined
def _chain(tally: Array, sums: Array, groups: Array, reach: int) -> int:
    """Link the categories so that like ones are near, each with its partner. Returns the first."""
    for row in range(len(tally)):
        own, major = sums[row], 0
        for label in range(count_classes(own) if len(own) > 2 else 0):
            major = label if class_weight(own, label) > class_weight(own, major) else major
        tally[row, KEY] = ordered_bits(class_weight(own, major) / own[0] + float(2 * major))
    sort_tally(tally)
    for rank in range(len(tally)):
        group = groups[sorted_row(tally, rank)]
        group.before = sorted_row(tally, rank - 1) if rank else NONE
        group.after = sorted_row(tally, rank + 1) if rank + 1 < len(tally) else NONE
    for row in range(len(tally)):
        _find_partner(sums, groups, row, reach)
    return sorted_row(tally, 0)


@inlined
def _merge(sums: Array, groups: Array, kept: int, reach: int) -> None:
    """Take a group's partner into it, and mend the partners of those within reach."""
    gone = wide(groups[kept].partner)
    for channel in range(sums.shape[1]):
        sums[kept, channel] += sums[gone, channel]
    groups[kept].disorder = disorder(sums[kept])
    row, after = wide(groups[gone].before), groups[gone].after
    groups[row].after = after
    if after != NONE:
        groups[after].before = row
    passed = 0  # groups before `kept`
    while row != NONE and passed <= reach:
        group = groups[row]
        if group.partner == gone or group.partner == kept:
            _find_partner(sums, groups, row, reach)
        elif passed:
            loss = _loss(sums, groups, row, kept)
            if loss < group.loss:
                group.partner, group.loss = kept, loss
        row, passed = wide(group.before), passed + (passed > 0 or row == kept)


@inlined
def _cheapest(sums: Array, groups: Array, first: int, start: int, count: int) -> tuple[int, int]:
    """Of `count` groups from `start` on, the first that loses nothing by its partner, or else the
    one that loses least. Also returns where to go on."""
    row = best = start
    for _ in range(count):
        if _is_free(sums, groups, row):
            return row, row
        best = row if groups[row].loss < groups[best].loss else best
        row = first if groups[row].after == NONE else wide(groups[row].after)
    return best, best if row == groups[best].partner else row


@inlined
def _after_merger(scale: Scale, least: int, stage: _Stage, one: int, other: int) -> _Stage:
    apart = surprise(one, scale.weight) + surprise(other, scale.weight)
    n_heavy = stage.n_heavy + (one + other >= least) - (one >= least) - (other >= least)
    return _Stage(
        stage.information, stage.spread + surprise(one + other, scale.weight) - apart, n_heavy
    )


@inlined
def _try_groups(
    scale: Scale,
    least: int,
    price: float,
    tally: Array,
    sums: Array,
    groups: Array,
    stage: _Stage,
    trial: Record,
) -> None:
    count, reach = len(tally), 1 if sums.shape[1] == 2 else REACH
    first = start = _chain(tally, sums, groups, reach)
    for merger in range(count - 2):
        kept, start = _cheapest(sums, groups, first, start, min(WINDOW, count - merger))
        gone, loss = groups[kept].partner, groups[kept].loss
        groups[merger].kept, groups[merger].gone = kept, gone
        stage = _after_merger(scale, least, stage, sums[kept, 0], sums[gone, 0])
        stage = _Stage(stage.information - loss, stage.spread, stage.n_heavy)
        _merge(sums, groups, kept, reach)
        nats = _log_groupings(count, count - merger - 1) + product(price, count - merger - 3.0)
        penalty = product(nats, scale.case)
        ratio = (stage.information - penalty) / stage.spread
        if stage.n_heavy > 1 and ratio > (trial.ratio if trial.code != NONE else 0.0) - TOLERANCE:
            write_trial(scale, stage.information, penalty, stage.spread, count - merger - 1, trial)


@inlined
def rate_categories(
    method: Method, scale: Scale, tally: Array, known: Array, groups: Array, trial: Record
) -> None:
    """The tally has the known categories in their order, and `known` is their row of sums.

    It uses up the tally's sums.
    """
    sums, least, n_heavy = tally[:, SUMS : SUMS + len(known)], weight_of(scale, method.min_cases), 0
    for row in range(len(tally)):
        n_heavy += sums[row, 0] >= least
    may_group = method.groups != 0 and len(tally) > 2
    if n_heavy < 2 and not may_group:
        return
    information, spread = disorder(known), surprise(scale.weight - known[0], scale.weight)
    for row in range(len(tally)):
        groups[row].disorder = disorder(sums[row])
        information -= groups[row].disorder
        spread += surprise(sums[row, 0], scale.weight)
    price = _branch_price(known) if may_group and len(tally) > FREE_CATEGORIES else 0.0
    penalty = product(price * (len(tally) - 2), scale.case)
    if n_heavy > 1 and (penalty == 0.0 or information > penalty):
        write_trial(scale, information, penalty, spread, len(tally), trial)
    if may_group:
        stage = _Stage(information, spread, n_heavy)
        _try_groups(scale, least, price, tally, sums, groups, stage, trial)


@inlined
def number_branches(tally: Array, groups: Array, n_branches: int) -> None:
    """Just after `rate_categories`, make each category's KEY the number of its branch."""
    for row in range(len(tally)):
        tally[row, ORDER], tally[row, KEY] = row, NONE
    for merger in range(len(tally) - n_branches - 1, -1, -1):
        tally[groups[merger].gone, ORDER] = tally[groups[merger].kept, ORDER]
    count = 0
    for row in range(len(tally)):
        leader = tally[row, ORDER]
        if tally[leader, KEY] == NONE:
            tally[leader, KEY], count = count, count + 1
        tally[row, KEY] = tally[leader, KEY]
