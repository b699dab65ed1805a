"""Sending rows down a classic tree in runs, depth first, in place and without recursion.

A split's run is dealt into [group 0|group 1|...|shared]. The shared entries are put aside, and the
groups are visited from last to first, each with a share of them in the gap on its right. After a
visit the gap moves to the group's left. At the end the run holds its own entries again.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.cpu.intrinsics import LOOKAHEAD, prefetch_value
from gputree.engine.arithmetic import at, choose, wide
from gputree.engine.partition import copy_into
from gputree.engine.records import NONE, Array, Record, record
from gputree.engine.subsets import tally_code
from gputree.engine.table import Table, value_at
from gputree.jit import compiled, inlined
from gputree.sketch import HIGH_KEY, LOW_KEY, Sketch

ENTRY = record(row="i4", label="i4", weight="i8")
_NODE = record(
    feature="i8",
    threshold="f8",
    link="i8",  # its first
    group="i8",  # its own, while its parent's run is dealt
    size="i8",  # these three are the pruner's
    errors="f8",
    shares="i8",
)
_LINK = record(key="i8", child="i8", next="i8")
_GROUP = record(child="i8", key="i8", start="i8", size="i8", weight="i8")
_KEY = record(size="i8", weight="i8", group="i8")
_FRAME = record(
    node="i8",
    start="i8",
    stop="i8",
    n_shared="i8",
    aside="i8",  # where they are
    known="i8",  # the weight of the others
    first="i8",  # its groups
    end="i8",
    group="i8",  # the one being visited, or `end` before the first visit
)
_COUNTS = record(nodes="i8", links="i8", depth="i8", has_shared="i8", is_full="i8")


class Descent(NamedTuple):
    """A tree whose nodes can be relinked, its rows, and a stack of splits on the way down."""

    nodes: Array
    links: Array
    entries: Array
    spare: Array
    keys: Array  # [entry]
    aside: Array
    frames: Array  # frame 0 lies below the root's
    groups: Array
    by_key: Array  # empty between deals
    seen: Array
    counts: Array  # one record
    pools: int  # 1 if the categories that a split does not list share one new branch


def descent_of(
    sketch: Sketch, depth: int, entries: np.ndarray, n_keys: int, pools: bool, room: int
) -> Descent:
    """If it turns out to be full, another with more `room` is needed."""
    n_nodes, n_links = len(sketch.parents), len(sketch.keys)
    more = room * (n_keys + n_nodes // 16)
    nodes, links = np.zeros(n_nodes + more, _NODE), np.empty(n_links + more, _LINK)
    nodes["feature"], nodes["link"], nodes["size"] = NONE, NONE, NONE
    nodes["feature"][:n_nodes], nodes["threshold"][:n_nodes] = sketch.features, sketch.thresholds
    splits = sketch.parents[sketch.children]  # ascending, as `sketch_of` lists them
    links["key"][:n_links], links["child"][:n_links] = sketch.keys, sketch.children
    links["next"][:n_links] = np.where(np.diff(splits, prepend=NONE), NONE, np.arange(n_links) - 1)
    np.maximum.at(nodes["link"], splits, np.arange(n_links))
    return Descent(
        nodes,
        links,
        entries.copy(),
        np.empty_like(entries),
        np.empty(len(entries), np.int32),
        np.empty(room * len(entries), ENTRY),
        np.zeros(depth + 2, _FRAME),
        np.empty(2 * depth + more, _GROUP),
        np.zeros(n_keys, _KEY),
        np.empty(n_keys + 1, np.int64),
        np.array([(n_nodes, n_links, 0, 0, 0)], _COUNTS),
        int(pools),
    )


@inlined
def _count_keys(descent: Descent, table: Table, node: Record, start: int, stop: int) -> int:
    """Returns how many keys occur."""
    entries = descent.entries
    by_key = descent.by_key
    feature = node.feature
    threshold = node.threshold
    count = 0
    if math.isnan(threshold):
        for position in range(start, stop):
            prefetch_value(table, entries[at(min(position + LOOKAHEAD, stop - 1))].row, feature)
            key = tally_code(value_at(table, entries[at(position)].row, feature))
            descent.keys[at(position)] = descent.seen[at(count)] = key
            own = by_key[at(key)]
            count += own.size == 0
            own.size, own.weight = own.size + 1, own.weight + entries[at(position)].weight
        return count
    n_low = n_high = low_weight = high_weight = 0
    for position in range(start, stop):
        prefetch_value(table, entries[at(min(position + LOOKAHEAD, stop - 1))].row, feature)
        value = value_at(table, entries[at(position)].row, feature)
        weight = entries[at(position)].weight
        is_low, is_high = value <= threshold, value > threshold
        descent.keys[at(position)] = LOW_KEY * is_low + HIGH_KEY * is_high
        n_low, low_weight = n_low + is_low, low_weight + choose(is_low, weight, 0)
        n_high, high_weight = n_high + is_high, high_weight + choose(is_high, weight, 0)
    for key, size, weight in (
        (wide(0), stop - start - n_low - n_high, wide(0)),
        (wide(LOW_KEY), n_low, low_weight),
        (wide(HIGH_KEY), n_high, high_weight),
    ):
        by_key[key].size, by_key[key].weight, descent.seen[count] = size, weight, key
        count += size > 0
    return count


@inlined
def _join(descent: Descent, frame: Record, key: int, child: int, number: int) -> int:
    """Put a key's entries into a group, which is new if its number is NONE. Returns its number."""
    if number == NONE:
        number, frame.end = frame.end, frame.end + 1
        group = descent.groups[number]
        group.child, group.key, group.size, group.weight = child, key, 0, 0
    group, own = descent.groups[number], descent.by_key[key]
    group.key, own.group = min(group.key, key), number
    group.size, group.weight = group.size + own.size, group.weight + own.weight
    frame.known += own.weight
    return number


@inlined
def _form_groups(descent: Descent, frame: Record, seen: Array, adds_leaves: bool) -> None:
    nodes = descent.nodes
    links = descent.links
    counts = descent.counts[0]
    node = descent.nodes[frame.node]
    for key in seen:
        descent.by_key[key].group = NONE
    link = node.link
    while link != NONE:
        nodes[links[link].child].group, link = NONE, links[link].next
    link = node.link
    while link != NONE:
        key, child, link = links[link].key, links[link].child, links[link].next
        if descent.by_key[key].size:
            nodes[child].group = _join(descent, frame, key, child, nodes[child].group)
    pool = NONE
    for key in seen:
        if key and descent.by_key[key].group == NONE:
            number = _join(descent, frame, key, NONE, pool)
            pool, group = number if descent.pools else NONE, descent.groups[number]
            if adds_leaves:
                if group.child == NONE:
                    group.child, counts.nodes = counts.nodes, counts.nodes + 1
                new = links[counts.links]
                new.key, new.child, new.next = key, group.child, node.link
                node.link, counts.links = counts.links, counts.links + 1


@inlined
def heaviest_group(descent: Descent, frame: Record) -> Record:
    """Its entries lie first. On a tie it is the one with the lowest key."""
    best = descent.groups[frame.first]
    for group in descent.groups[frame.first : frame.end]:
        if group.weight > best.weight or (group.weight == best.weight and group.key < best.key):
            best = group
    return best


@inlined
def _sort_by_group(descent: Descent, frame: Record, seen: Array) -> None:
    groups, heaviest = descent.groups, heaviest_group(descent, frame)
    # The heaviest becomes the first group. The place after the last stands for the shared entries.
    groups[frame.end] = heaviest
    number = descent.by_key[heaviest.key].group
    groups[number] = groups[frame.first]
    groups[frame.first] = groups[frame.end]
    groups[frame.end].size, place = frame.n_shared, frame.start
    for group in groups[frame.first : frame.end + 1]:
        group.start, place = place, place + group.size
    for key in seen:
        own = descent.by_key[key]
        if own.group == number or own.group == frame.first:
            own.group = number + frame.first - own.group
    descent.by_key[0].group = frame.end
    for position in range(frame.start, frame.stop):
        group = groups[at(descent.by_key[at(descent.keys[at(position)])].group)]
        descent.spare[at(group.start)] = descent.entries[at(position)]
        group.start += 1
    for group in groups[frame.first : frame.end]:
        group.start -= group.size
    middle = frame.stop - frame.n_shared
    copy_into(descent.spare[frame.start : middle], descent.entries[frame.start :])
    copy_into(descent.spare[middle : frame.stop], descent.aside[frame.aside :])


@compiled
def enter(descent: Descent, table: Table, node: int, start: int, stop: int, adds: bool) -> None:
    """Deal a split's run. With `adds`, the categories that it does not list become leaves."""
    counts = descent.counts[0]
    above, frame = descent.frames[counts.depth], descent.frames[counts.depth + 1]
    seen = descent.seen[: _count_keys(descent, table, descent.nodes[node], start, stop)]
    frame.node, frame.start, frame.stop, frame.known = node, start, stop, 0
    frame.n_shared, frame.aside = descent.by_key[0].size, above.aside + above.n_shared
    frame.first = frame.end = above.end
    counts.has_shared |= frame.n_shared > 0
    counts.is_full |= frame.aside + frame.n_shared > len(descent.aside)
    counts.is_full |= frame.end + len(seen) >= len(descent.groups)
    counts.is_full |= counts.links + len(seen) > len(descent.links)
    if not counts.is_full and frame.n_shared < stop - start:
        _form_groups(descent, frame, seen, adds)
        _sort_by_group(descent, frame, seen)
    for key in seen:
        descent.by_key[key].size = descent.by_key[key].weight = 0
    frame.group, counts.depth = frame.end, counts.depth + 1


@compiled
def advance(descent: Descent, table: Table) -> bool:
    """Ready the top frame's next group. If there is none, mend its run and return False."""
    frame, entries = descent.frames[descent.counts[0].depth], descent.entries
    aside = descent.aside[frame.aside : frame.aside + frame.n_shared]
    if frame.n_shared and frame.group < frame.end:
        group, feature = descent.groups[frame.group], descent.nodes[frame.node].feature
        place = group.start + group.size + frame.n_shared
        for position in range(place - 1, group.start - 1, -1):
            entries[at(place - 1)] = entries[at(position)]
            place -= not math.isnan(value_at(table, entries[at(position)].row, feature))
    if frame.group == frame.first:
        copy_into(aside[: len(aside) * (frame.end > frame.first)], entries[frame.start :])
        return False
    frame.group -= 1
    group = descent.groups[frame.group]
    gap, share = entries[group.start + group.size :], group.weight / frame.known
    for position in range(len(aside)):
        gap[position] = aside[position]
        gap[position].weight = max(1, int(aside[position].weight * share))
    return True


@inlined
def visited(descent: Descent) -> tuple[int, int, int]:
    """The child that `advance` readied, which is NONE if it has no node, and its run."""
    frame = descent.frames[descent.counts[0].depth]
    group = descent.groups[frame.group]
    return group.child, group.start, group.start + group.size + frame.n_shared


@compiled
def write_parents(descent: Descent, parents: Array) -> None:
    for number in range(len(parents)):
        link = descent.nodes[number].link if descent.nodes[number].feature >= 0 else NONE
        while link != NONE:
            parents[descent.links[link].child], link = number, descent.links[link].next
