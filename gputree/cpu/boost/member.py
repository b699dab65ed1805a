"""One tree, as a team's member grows it. Members share the counting and the search."""

from typing import Any

from gputree.cpu.boost.histogram import add_bins, count_rows
from gputree.cpu.boost.rows import list_rows, partition, reach_leaves
from gputree.cpu.boost.slopes import fill_slopes
from gputree.cpu.boost.team import Binned, Room, Team, is_given_up, meet, n_meetings
from gputree.engine.arithmetic import wide
from gputree.engine.boost import gains
from gputree.engine.boost.losses import scale_of
from gputree.engine.boost.nodes import (
    allow_features,
    may_split,
    open_children,
    plant_root,
    pop,
    push,
)
from gputree.engine.boost.records import Interactions, Rules, Sample, Scale
from gputree.engine.records import NONE, Array, Record
from gputree.jit import compiled, inlined

WORKING_SLOTS = 2  # that a split may need, for a parent that has lost its own and for a child


@compiled
def _count(binned: Binned, team: Team, room: Room, number: int, slot: int) -> bool:
    """The first member's part goes into the slot. `_gather` adds the others'."""
    rows = room.rows[room.ranges[number, 0] : room.ranges[number, 1]]
    features, is_part = room.own_features, team.n_parts > 1
    if is_part:
        features, slot = (wide(0), len(binned.features)), -room.member if room.member else slot
    count_rows(binned, team.slopes, rows, features, room.tile, team.histograms[slot])
    return meet(team) if is_part else True


@inlined
def _gather(team: Team, slot: int, feature: int, n_codes: int) -> None:
    for member in range(1, team.n_parts):
        add_bins(team.histograms[slot, feature], 1, team.histograms[-member, feature], n_codes)


@inlined
def _build(binned: Binned, team: Team, room: Room, number: int, slot: int) -> bool:
    if not _count(binned, team, room, number, slot):
        return False
    for feature in range(room.own_features[0], room.own_features[1]):
        _gather(team, slot, feature, binned.features[feature].n_codes)
    return meet(team)


@inlined
def search_feature(
    rules: Rules, parent: gains.Parent, bins: Array, described: Record, room: Any, cut: Record
) -> bool:
    """Returns whether it has replaced `cut`. `room` has `keys` and `order`."""
    n_codes = described.n_codes
    keys = room.keys[: n_codes + 1]
    if described.is_categorical:
        gains.key_categories(parent, bins, keys, 0, 1)
        gains.rank_categories(keys, room.order, 0, 1)
        key = gains.best_subset(parent, bins, keys, room.order)
    else:
        key = gains.best_threshold(parent, bins, n_codes, 0, 1)
    if gains.gain_of(key) <= cut.gain:
        return False
    cut.gain = gains.gain_of(key)
    if described.is_categorical:
        gains.describe_subset(rules, parent, bins, keys, room.order, key, cut)
    else:
        gains.describe_threshold(rules, parent, bins, n_codes, key, cut)
    return True


@inlined
def _search(
    rules: Rules, scale: Scale, binned: Binned, team: Team, room: Room, smaller: int, larger: int
) -> bool:
    """Find the cuts of the root alone, or of two children of which the smaller was just counted."""
    nodes, first = room.nodes, min(smaller, larger)
    numbers = range(first, max(smaller, larger) + 1)
    for number in numbers:
        room.cuts[number].gain, room.cuts[number].feature = 0.0, NONE
    for feature in range(room.own_features[0], room.own_features[1]):
        described, histograms = binned.features[feature], team.histograms
        if first:
            _gather(team, nodes[smaller].slot, feature, described.n_codes)
            counted = histograms[nodes[smaller].slot, feature]
            add_bins(histograms[nodes[larger].slot, feature], -1, counted, described.n_codes)
        for number in numbers:
            if room.allowed[number - first, feature]:
                parent = gains.parent_of(rules, scale, nodes[number], described)
                bins, cut = histograms[nodes[number].slot, feature], room.cuts[number]
                if search_feature(rules, parent, bins, described, room, cut):
                    cut.feature = feature
    found = team.cuts[n_meetings(team) & 1]  # others may still be reading the last ones
    for number in numbers:
        found[number - first, room.member] = room.cuts[number]
    if not meet(team):
        return False
    for number in numbers:
        room.cuts[number] = found[number - first, gains.best_of(found[number - first])]
    return True


@compiled
def grow_tree(
    rules: Rules,
    limits: Interactions,
    sample: Sample,
    binned: Binned,
    team: Team,
    room: Room,
    label: int,
    seed: int,
) -> int:
    """Returns the number of nodes, which is 0 if the fit has diverged or been given up."""
    if not fill_slopes(rules, sample, label, team, room):
        return 0
    scale = scale_of(rules, room.units[0], room.units[1])
    nodes, cuts, free, n_free = room.nodes, room.cuts, room.free_slots, len(room.free_slots) - 1
    for slot in range(n_free):
        free[slot] = n_free - slot
    list_rows(rules, sample, seed, room)
    if not _build(binned, team, room, wide(0), wide(0)):
        return 0
    plant_root(scale, team.histograms[0, 0, :, binned.features[0].n_codes], seed, label, nodes[0])
    nodes[0].slot, count, n_waiting, smaller, larger = 0, 1, 0, wide(0), wide(0)
    while smaller != NONE:
        first = min(smaller, larger)
        for number in range(first, count):
            allow_features(rules, limits, nodes, cuts, number, room.allowed[number - first])
        if not _search(rules, scale, binned, team, room, smaller, larger):
            return 0
        for turn in range(count - first):
            number = larger if turn else smaller
            n_waiting = push(rules, nodes, cuts, room.heap, n_waiting, number)
            if cuts[number].gain == 0.0 or n_free < WORKING_SLOTS:
                free[n_free], nodes[number].slot, n_free = nodes[number].slot, NONE, n_free + 1
        # Split waiting nodes until one has children that need a search.
        smaller = NONE
        while smaller == NONE and n_waiting and count < 2 * rules.max_leaves - 1:
            number, n_waiting = pop(rules, nodes, cuts, room.heap, n_waiting), n_waiting - 1
            slot = nodes[number].slot
            open_children(scale, binned.features, nodes, cuts[number], number, count)
            larger = count + (nodes[count + 1].size > nodes[count].size)
            count += 2
            if count < 2 * rules.max_leaves - 1 and may_split(rules, nodes[larger]):
                smaller = 2 * count - 3 - larger
                if slot == NONE:
                    slot, n_free = free[n_free - 1], n_free - 1
                    if not _build(binned, team, room, number, slot):
                        return 0
                nodes[larger].slot, nodes[smaller].slot, n_free = slot, free[n_free - 1], n_free - 1
            elif slot != NONE:
                free[n_free], n_free = slot, n_free + 1
            partition(binned, room, number)
        if is_given_up(team) or (
            smaller != NONE and not _count(binned, team, room, smaller, nodes[smaller].slot)
        ):
            return 0
    for number in range(count):
        room.amounts[number] = nodes[number].value * scale.step
    reach_leaves(rules, sample, label, room, count)
    return count
