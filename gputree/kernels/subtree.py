"""Small nodes: one block grows each one's whole subtree.

Its threads share out the features to search and divide, and the entries for all else. Every thread
follows the same path through the nodes, and thread 0 writes the records.
"""

import numpy as np

from gputree.engine import subtree
from gputree.engine.arithmetic import at, choose, wide
from gputree.engine.choices import Choice, better, decode, is_too_late, no_choice
from gputree.engine.draws import drawn_feature
from gputree.engine.lists import Scratch, Subtree, describe_choice, is_constant
from gputree.engine.records import NONE, SPLIT, Array, Entries, Record, Rules
from gputree.engine.sweep import INDEX_MASK
from gputree.engine.table import Table
from gputree.kernels.batches import Batch, close_subtree, grow_batches, open_subtree
from gputree.kernels.block import block_best, block_max, block_number, thread_and_count
from gputree.kernels.launch import device_function, kernel
from gputree.kernels.runtime import cuda
from gputree.kernels.state import State

_FEW_ENTRIES = 8  # each thread reads so many sooner than they can pool their shares


def grow_subtrees(
    state: State, nodes: np.ndarray, min_gain: float
) -> tuple[np.ndarray, np.ndarray]:
    rules = state.rules._replace(min_gain=min_gain)

    def launch(batch: Batch) -> None:
        shape = batch.memory.tallies.shape[:2]
        _grow.launch(*shape, rules, state.table, state.entries, state.spare, batch)

    return grow_batches(state, nodes, subtree.most_splits(rules, nodes), SPLIT, np.uint8, launch)


@device_function
def _open_node(rules: Rules, work: Subtree, waiting: int, uses: Array, lefts: Array) -> int:
    """As `subtree.open_node`. Each thread sums its share in `lefts[thread]`."""
    counted = cuda.shared.array(1, np.int64)
    (thread, n_threads), drops_classes = thread_and_count(), subtree.drops_classes(rules)
    if thread == 0:
        subtree.copy_node(work.stack[waiting], work.stack[0])
    for feature in range(thread, 0 if rules.first_wins else rules.n_features, n_threads):
        work.uses[at(feature)] = uses[at(waiting), at(feature)]
    for label in range(thread, rules.n_classes if drops_classes else 0, n_threads):
        work.class_index[at(label)] = 0
    cuda.syncthreads()
    node, n_present = work.stack[0], 0
    members = work.order[node.start : node.start + node.size]
    own = members[thread::n_threads]
    subtree.store_members(rules, work, own)
    if drops_classes:
        subtree.mark_classes(work, own)
        cuda.syncthreads()
        if thread == 0:
            counted[0] = subtree.number_classes(rules, work)
        cuda.syncthreads()
        n_present = counted[0]
    n_sums = subtree.add_members(rules, work, own, n_present, lefts[thread])
    cuda.syncthreads()
    for channel in range(thread, n_sums, n_threads):
        total = 0
        for other in range(min(len(members), n_threads)):
            total += lefts[at(other), at(channel)]
        work.total[at(channel)] = total
    if thread == 0:
        subtree.sum_squares(rules, work, members)
    cuda.syncthreads()
    return n_sums


@device_function
def _search(rules: Rules, table: Table, work: Subtree, lists: Array, scratch: Scratch) -> Choice:
    """Draws past `max_features` are searched only if no earlier one can split."""
    thread, n_threads = thread_and_count()
    best, first, stop = no_choice(), 0, rules.max_features
    while first < stop and not is_too_late(rules, best, first):
        draws = first + thread, stop, n_threads
        own = subtree.search_node(rules, table, work, lists, scratch, draws)
        best = better(rules, best, block_best(rules, own))
        first, stop = stop, rules.n_features
    return best


@device_function
def _split(
    rules: Rules,
    table: Table,
    work: Subtree,
    lists: Array,
    scratch: Scratch,
    best: Choice,
    split: Record,
) -> bool:
    """As `subtree.record_split`."""
    (thread, n_threads), node = thread_and_count(), work.stack[0]
    feature = drawn_feature(rules, node.seed, decode(best)[0])
    ranked = lists[feature, node.start : node.start + node.size]
    if thread == 0:
        split.feature = feature
        describe_choice(rules, table, work, ranked, scratch, best, split)
        subtree.order_subset(rules, work, ranked, split)
    cuda.syncthreads()
    subtree.order_threshold(rules, work, ranked, best, split, thread, n_threads)
    cuda.syncthreads()
    if thread == 0:
        subtree.finish_split(rules, work, split)
    cuda.syncthreads()
    return split.gain >= rules.min_gain


@device_function
def _push_children(rules: Rules, work: Subtree, waiting: int, parent: int, uses: Array) -> int:
    (thread, n_threads), split = thread_and_count(), work.splits[parent]
    for turn in range(2):
        child = subtree.child_of(work, split, turn)
        first, step = (thread, n_threads) if child.size > _FEW_ENTRIES else (0, 1)
        low, high, heaviest = subtree.extent_of(rules, work, child, first, step)
        if step > 1:
            low, high, heaviest = -block_max(-low), block_max(high), block_max(heaviest)
        if subtree.may_split(rules, child.size, work.stack[0].depth + 1, low, high):
            waiting += 1
            if thread == 0:
                subtree.push_child(rules, work, waiting, parent, child, (low, high, heaviest))
            for feature in range(thread, 0 if rules.first_wins else rules.n_features, n_threads):
                uses[at(waiting), at(feature)] = work.uses[at(feature)] + (feature == split.feature)
    return waiting


@device_function
def _divide(ranked: Array, goes_left: Array, left_size: int, divided: Array) -> None:
    """Into another list, four items at a time, so that their waits for memory overlap."""
    last, left, right = len(ranked) - 1, 0, left_size
    if is_constant(ranked):  # only the ends of the children's parts will be read
        divided[0] = divided[at(right - 1)] = divided[at(right)] = divided[at(last)] = ranked[0]
        return
    for first in range(0, last + 1, 4):
        a, b = ranked[at(first)], ranked[at(min(first + 1, last))]
        c, d = ranked[at(min(first + 2, last))], ranked[at(min(first + 3, last))]
        sides = wide(goes_left[a & INDEX_MASK]) | wide(goes_left[b & INDEX_MASK]) << 1
        sides |= wide(goes_left[c & INDEX_MASK]) << 2 | wide(goes_left[d & INDEX_MASK]) << 3
        for turn, item in enumerate((a, b, c, d)):
            if first + turn <= last:
                is_left = sides >> turn & 1
                divided[at(choose(is_left != 0, left, right))] = item
                left, right = left + is_left, right + 1 - is_left


@kernel
def _grow(rules: Rules, table: Table, entries: Entries, spare: Entries, batch: Batch) -> None:
    """The two copies of the lists take turns, from one depth to the next."""
    (thread, n_threads), job, memory = thread_and_count(), block_number(), batch.memory
    work, offset = open_subtree(rules, entries, spare, batch)
    node, uses, lefts = work.stack[0], memory.uses[job], memory.sums[job, 2:]
    if thread == 0:
        subtree.plant_root(work, batch.roots[job])
    for feature in range(thread, rules.n_features, n_threads):
        uses[1, feature] = 0
    waiting, count = 1, 0
    while waiting:
        cuda.syncthreads()
        n_sums = _open_node(rules, work, waiting, uses, lefts)
        waiting, is_odd = waiting - 1, node.depth - batch.roots[job].depth & 1
        lists = memory.lists[at(is_odd), offset:].T
        scratch = Scratch(lefts[thread, :n_sums], memory.tallies[job, thread], (), ())
        best = _search(rules, table, work, lists, scratch)
        if best.code == NONE:
            continue
        split, before = work.splits[count], waiting
        if _split(rules, table, work, lists, scratch, best, split):
            waiting, count = _push_children(rules, work, waiting, count, uses), count + 1
        both = memory.lists[:, offset + node.start : offset + node.start + node.size]
        for feature in range(thread, rules.n_features if waiting > before else 0, n_threads):
            ranked, divided = both[at(is_odd), :, at(feature)], both[at(1 - is_odd), :, at(feature)]
            _divide(ranked, work.goes_left, wide(split.left_size), divided)
    cuda.syncthreads()
    close_subtree(rules, work, entries, batch, count)
