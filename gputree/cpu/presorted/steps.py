"""Opening, searching and splitting a node of the presorted lists.

A split is stored at the position of its left child's last entry. No other split can want that
place, so threads grow separate nodes without a lock.
"""

from typing import NamedTuple

from gputree.cpu.presorted import medians
from gputree.cpu.presorted.runs import Runs, divide_runs, fill_every_zero, run_start, with_one_zero
from gputree.engine import subtree
from gputree.engine.arithmetic import at, wide
from gputree.engine.choices import Choice, better, decode, is_too_late, no_choice, rival_of
from gputree.engine.draws import draw_of, drawn_feature
from gputree.engine.lists import (
    Listed,
    Scratch,
    Subtree,
    is_constant,
    is_stopped,
    narrowed,
    search_list,
)
from gputree.engine.records import NONE, Array, Rules
from gputree.engine.table import Table
from gputree.jit import compiled

_ITEMS_PER_LOOK_UP = 3


class Room(NamedTuple):
    """The lists, and one thread's memory for nodes up to some size."""

    runs: Runs
    depths: Array  # [split]: 0 where there is none, and 1 for the root's
    work: Subtree
    medians: medians.Medians
    scratch: Scratch
    copy: Array  # one list
    spare: Runs


@compiled
def open_node(rules: Rules, room: Room, waiting: int) -> int:
    n_sums = subtree.open_node(rules, room.work, waiting)
    medians.rank_targets(rules, room.work, room.medians)
    return n_sums


@compiled
def search(rules: Rules, table: Table, room: Room, n_sums: int, start: int, stop: int) -> tuple:
    """The open node's best `Choice` among the runs from item `start` to item `stop`.

    It is a plain tuple, because Numba crashes if it returns a named one after Ctrl-C.
    """
    runs, work, node = room.runs, room.work, room.work.stack[0]
    scratch, best = narrowed(room.scratch, n_sums), no_choice()
    # Among many items it is quicker to look up the first draws, which nearly always suffice.
    is_looked_up = rules.max_features < min(rules.n_features, (stop - start) // _ITEMS_PER_LOOK_UP)
    turn = 0 if is_looked_up else rules.max_features
    while start < stop and not is_stopped(scratch.stop):
        if turn < rules.max_features:
            draw, feature, turn = turn, drawn_feature(rules, node.seed, turn), turn + 1
            first = run_start(runs, start, stop, feature)
            run = runs.items[first : run_start(runs, first, stop, feature + 1)]
        elif is_looked_up and is_too_late(rules, best, turn):
            break
        else:
            feature, end = wide(runs.features[at(start)]), start + 1
            while end < stop and runs.features[at(end)] == feature:
                end += 1
            run, start, draw = runs.items[start:end], end, draw_of(rules, node.seed, feature)
        is_flat = len(run) == node.size and is_constant(run)
        if is_flat or len(run) < rules.min_leaf or is_too_late(rules, best, draw):
            continue
        own = rival_of(rules, best, draw)
        if medians.uses_medians(rules):
            fill_every_zero(runs, work, run, feature, room.copy)
            listed = Listed(room.copy[: node.size], feature, draw, NONE, 0)
            own = medians.search_medians(
                rules, table, work, room.medians, listed, scratch, room.spare.items, own
            )
        else:
            listed = with_one_zero(runs, work, run, feature, draw, room.copy)
            own = search_list(rules, table, work, listed, scratch, own)
        best = better(rules, best, own)
    return best.score, best.gap, best.code


@compiled
def split_node(
    rules: Rules, table: Table, room: Room, n_sums: int, best: Choice, waiting: int
) -> int:
    """Make the open node's split, if it is worth making. Returns how many nodes then wait."""
    if best.code == NONE:
        return waiting
    runs, work, node = room.runs, room.work, room.work.stack[0]
    split, ranked = work.splits[node.start], room.copy[: node.size]
    split.feature = feature = drawn_feature(rules, node.seed, decode(best)[0])
    stop = runs.spans[node.start, 1]
    start = run_start(runs, runs.spans[node.start, 0], stop, feature)
    run = runs.items[start : run_start(runs, start, stop, feature + 1)]
    fill_every_zero(runs, work, run, feature, ranked)
    scratch = narrowed(room.scratch, n_sums)
    subtree.record_choice(rules, table, work, ranked, scratch, best, split)
    medians.settle_medians(rules, work, room.medians, split)
    if not split.gain >= rules.min_gain:
        return waiting
    place = node.start + split.left_size - 1
    work.splits[place], room.depths[place] = split, node.depth + 1
    now_waiting = subtree.push_children(rules, work, waiting, place)
    if now_waiting > waiting:
        divide_runs(runs, work, split.left_size, room.spare)
        medians.divide_targets(rules, work, room.medians, room.spare.items)
    return now_waiting


@compiled
def finish(rules: Rules, table: Table, room: Room, roots: Array) -> None:
    """Grow each of some nodes' whole subtree."""
    spans, stack = room.runs.spans, room.work.stack
    for root in roots:
        stack[1], waiting = root, wide(1)
        while waiting:
            n_sums, first = open_node(rules, room, waiting), stack[0].start
            best = Choice(*search(rules, table, room, n_sums, spans[first, 0], spans[first, 1]))
            waiting = split_node(rules, table, room, n_sums, best, waiting - 1)
