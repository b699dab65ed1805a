"""Small nodes: one block grows each one's whole subtree, its threads sharing out the features.

Sorted lists lie as `[entry, feature]`, so that threads walking their lists in step read together.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.engine import subtree
from gputree.engine.fixed_point import count_sums
from gputree.engine.lists import Scratch, Subtree
from gputree.engine.partition import copy_entry
from gputree.engine.pieces import starts_of
from gputree.engine.records import NODE, SPLIT, Array, Entries, Rules, join_records
from gputree.engine.subtree import STACK_DEPTH
from gputree.engine.sweep import Amounts
from gputree.engine.table import Table
from gputree.kernels.block import block_best, block_number, thread_and_count
from gputree.kernels.launch import WARP, device_function, kernel, threads_for
from gputree.kernels.memory import Buffer, upload
from gputree.kernels.runtime import cuda, free_bytes
from gputree.kernels.sort import sort_lists
from gputree.kernels.state import State
from gputree.workers import spans_by

BATCH_BYTES = 4 << 30


class Memory(NamedTuple):
    """A batch's working memory. A subtree's part starts at `offsets[job]`, or is row `job`."""

    offsets: Array
    lists: Array
    spare_lists: Array
    amounts: Amounts
    order: Array
    goes_left: Array
    stacks: Array
    uses: Array
    sums: Array  # [job, row]: the totals, the classes' indices, then each thread's left sums
    tallies: Array  # [job, thread]


class Batch(NamedTuple):
    """Subtrees that grow in one launch, a block each."""

    roots: Array
    memory: Memory
    firsts: Array  # [job]: where its records start
    records: Array
    counts: Array


def grow_subtrees(
    state: State, nodes: np.ndarray, min_gain: float
) -> tuple[np.ndarray, np.ndarray]:
    rules = state.rules._replace(min_gain=min_gain)

    def launch(batch: Batch) -> None:
        shape = batch.memory.tallies.shape[:2]
        _grow.launch(*shape, rules, state.table, state.entries, state.spare, batch)

    return grow_batches(state, nodes, subtree.most_splits(rules, nodes), SPLIT, np.uint8, launch)


def grow_batches(
    state: State,
    nodes: np.ndarray,
    capacities: np.ndarray,
    dtype: np.dtype,
    side_type: type,
    launch: Callable[[Batch], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Sort and `launch` as many subtrees at a time as fit. Returns their records, and how many."""
    rules, threads = state.rules, threads_for(state.rules.n_features)
    per_entry = 8 * (rules.n_features + threads + 2 + rules.n_outputs) + 3 * dtype.itemsize
    tally_shape = subtree.tally_shape(rules, state.n_categories, int(nodes["size"][0]))
    per_thread = 16 * (count_sums(rules) + math.prod(tally_shape))
    per_subtree = (threads + 2) * per_thread + STACK_DEPTH * NODE.itemsize
    budget = max(1, min(BATCH_BYTES, free_bytes() // (2 * state.n_teams)))
    found, counts = [], np.empty(len(nodes), np.int64)
    for span in spans_by(starts_of(nodes["size"] * per_entry + per_subtree) // budget):
        roots, room = nodes[span], capacities[span]
        outputs = upload(starts_of(room)), Buffer(room.sum(), dtype), Buffer(len(roots), np.int64)
        batch = Batch(upload(roots), _memory_for(state, roots, threads, side_type), *outputs)
        longest = int(roots["size"][0])
        sort_lists(state, batch.roots, longest, batch.memory.offsets, batch.memory.lists)
        launch(batch)
        made = counts[span] = batch.counts.get()
        del batch
        if made.any():
            packed = Buffer(made.sum(), dtype)
            _pack.launch(len(roots), WARP, *outputs, upload(starts_of(made)), packed)
            found.append(packed.get())
    return join_records(found, dtype), counts


def _memory_for(state: State, roots: np.ndarray, threads: int, side_type: type) -> Memory:
    rules, n_jobs, n_entries = state.rules, len(roots), int(roots["size"].sum())
    tally_shape = subtree.tally_shape(rules, state.n_categories, int(roots["size"][0]))
    return Memory(
        offsets=upload(starts_of(roots["size"])),
        lists=Buffer((n_entries, rules.n_features), np.int64),
        spare_lists=Buffer((n_entries, threads), np.int64),
        amounts=Amounts(Buffer(n_entries, np.int64), Buffer(n_entries * rules.n_outputs, np.int64)),
        order=Buffer(n_entries, np.int32),
        goes_left=Buffer(n_entries, side_type),
        stacks=Buffer((n_jobs, STACK_DEPTH), NODE),
        uses=Buffer((n_jobs, rules.n_features), np.int64),
        sums=Buffer((n_jobs, threads + 2, count_sums(rules)), np.int64),
        tallies=Buffer((n_jobs, threads, *tally_shape), np.int64),
    )


@device_function
def open_subtree(
    rules: Rules, entries: Entries, spare: Entries, batch: Batch
) -> tuple[Subtree, Array, Array]:
    """The block's subtree, its ranked `[feature, entry]` lists, and the thread's spare list."""
    (thread, n_threads), job, memory = thread_and_count(), block_number(), batch.memory
    root, offset = batch.roots[job], memory.offsets[job]
    work = Subtree(
        subtree.entries_of(rules, spare, root),
        Amounts(
            memory.amounts.weights[offset:], memory.amounts.targets[offset * rules.n_outputs :]
        ),
        memory.order[offset:],
        memory.goes_left[offset:],
        memory.stacks[job],
        memory.sums[job, 0],
        memory.sums[job, 1],
        memory.uses[job],
        batch.records[batch.firsts[job] :],
    )
    lists = memory.lists[offset : offset + root.size].T
    for position in range(root.start + thread, root.start + root.size, n_threads):
        copy_entry(rules, entries, position, spare, position)
    cuda.syncthreads()
    for feature in range(thread, rules.n_features, n_threads):
        subtree.rank_list(rules, work.entries, root, lists[feature])
    return work, lists, memory.spare_lists[offset:, thread]


@device_function
def close_subtree(rules: Rules, work: Subtree, entries: Entries, batch: Batch, count: int) -> None:
    (thread, n_threads), root = thread_and_count(), batch.roots[block_number()]
    for index in range(thread, root.size, n_threads):
        copy_entry(rules, work.entries, work.order[index], entries, root.start + index)
    if thread == 0:
        batch.counts[block_number()] = count


@kernel
def _grow(rules: Rules, table: Table, entries: Entries, spare: Entries, batch: Batch) -> None:
    """Thread 0 keeps the books, and tells the others through shared memory."""
    n_sums = cuda.shared.array(1, np.int64)
    n_waiting = cuda.shared.array(1, np.int64)
    (thread, n_threads), job, memory = thread_and_count(), block_number(), batch.memory
    work, lists, spare_list = open_subtree(rules, entries, spare, batch)
    node = work.stack[0]
    if thread == 0:
        subtree.plant_root(work, batch.roots[job])

    waiting, count = 1, 0
    while waiting:
        if thread == 0:
            n_sums[0] = subtree.open_node(rules, work, waiting)
        cuda.syncthreads()
        waiting -= 1
        scratch = Scratch(
            memory.sums[job, 2 + thread, : n_sums[0]], memory.tallies[job, thread], (), ()
        )
        own = subtree.search_node(rules, table, work, lists, scratch, thread, n_threads)
        best = block_best(rules, own)
        if thread == 0:
            n_waiting[0] = waiting
            if subtree.record_split(rules, table, work, lists, scratch, best, count):
                n_waiting[0] = subtree.push_children(rules, work, waiting, count)
                count += 1
        cuda.syncthreads()
        if n_waiting[0] > waiting:
            waiting = n_waiting[0]
            for feature in range(thread, rules.n_features, n_threads):
                ranked = lists[feature, node.start : node.start + node.size]
                subtree.divide_list(ranked, work.goes_left, spare_list)
        cuda.syncthreads()
    close_subtree(rules, work, entries, batch, count)


@kernel
def _pack(firsts: Array, records: Array, counts: Array, places: Array, packed: Array) -> None:
    thread, n_threads = thread_and_count()
    job = block_number()
    for index in range(thread, counts[job], n_threads):
        packed[places[job] + index] = records[firsts[job] + index]
