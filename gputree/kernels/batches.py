"""Batches of small nodes, with the memory in which a block grows each one's whole subtree.

Sorted lists lie as `[entry, feature]`, so that threads walking their lists in step read together.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.engine import subtree
from gputree.engine.fixed_point import count_sums
from gputree.engine.lists import Subtree
from gputree.engine.partition import copy_entry
from gputree.engine.pieces import starts_of
from gputree.engine.records import NODE, Array, Entries, Rules, join_records
from gputree.engine.subtree import STACK_DEPTH
from gputree.engine.sweep import Amounts
from gputree.kernels.block import block_number, thread_and_count
from gputree.kernels.launch import WARP, device_function, kernel, threads_for
from gputree.kernels.memory import Buffer, upload, zeros
from gputree.kernels.runtime import cuda, free_bytes
from gputree.kernels.sort import sort_lists
from gputree.kernels.state import State
from gputree.workers import spans_by

BATCH_BYTES = 4 << 30


class Memory(NamedTuple):
    """A batch's working memory. A subtree's part starts at `offsets[job]`, or is row `job`."""

    offsets: Array
    lists: Array  # [copy, entry, feature]: the second copy is spare at first
    amounts: Amounts
    order: Array
    goes_left: Array
    stacks: Array
    uses: Array  # [job, place in its stack, feature]
    sums: Array  # [job, row]: the totals, the classes' indices, then each thread's left sums
    tallies: Array  # [job, thread]


class Batch(NamedTuple):
    """Subtrees that grow in one launch, a block each."""

    roots: Array
    memory: Memory
    firsts: Array  # [job]: where its records start
    records: Array
    counts: Array


def grow_batches(
    state: State,
    nodes: np.ndarray,
    capacities: np.ndarray,
    dtype: np.dtype,
    side_type: type,
    launch: Callable[[Batch], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Sort and `launch` as many subtrees at a time as fit. Returns their records, and how many."""
    rules, threads = state.rules, threads_for(state.rules.max_features)
    per_entry = 8 * (2 * rules.n_features + 2 + rules.n_outputs) + 3 * dtype.itemsize
    tally_shape = subtree.tally_shape(rules, state.n_categories, int(nodes["size"][0]))
    per_thread = 16 * (count_sums(rules) + math.prod(tally_shape))
    per_subtree = (threads + 2) * per_thread + STACK_DEPTH * (NODE.itemsize + 8 * rules.n_features)
    budget = max(1, min(BATCH_BYTES, free_bytes() // (2 * state.n_teams)))
    found, counts = [], np.empty(len(nodes), np.int64)
    for span in spans_by(starts_of(nodes["size"] * per_entry + per_subtree) // budget):
        roots, room = nodes[span], capacities[span]
        outputs = upload(starts_of(room)), zeros(room.sum(), dtype), Buffer(len(roots), np.int64)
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
        lists=Buffer((2, n_entries, rules.n_features), np.int64),
        amounts=Amounts(Buffer(n_entries, np.int64), Buffer(n_entries * rules.n_outputs, np.int64)),
        order=Buffer(n_entries, np.int32),
        goes_left=Buffer(n_entries, side_type),
        stacks=zeros((n_jobs, STACK_DEPTH), NODE),
        uses=Buffer((n_jobs, STACK_DEPTH, rules.n_features), np.int64),
        sums=Buffer((n_jobs, threads + 2, count_sums(rules)), np.int64),
        tallies=Buffer((n_jobs, threads, *tally_shape), np.int64),
    )


@device_function
def open_subtree(
    rules: Rules, entries: Entries, spare: Entries, batch: Batch
) -> tuple[Subtree, int]:
    """The block's subtree, and where its entries start in the lists, which are now ranked."""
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
        memory.uses[job, 0],
        batch.records[batch.firsts[job] :],
    )
    for position in range(root.start + thread, root.start + root.size, n_threads):
        copy_entry(rules, entries, position, spare, position)
    cuda.syncthreads()
    for feature in range(thread, rules.n_features, n_threads):
        items = memory.lists[0, offset : offset + root.size, feature]
        subtree.rank_list(rules, work.entries, root, items)
    return work, offset


@device_function
def close_subtree(rules: Rules, work: Subtree, entries: Entries, batch: Batch, count: int) -> None:
    (thread, n_threads), root = thread_and_count(), batch.roots[block_number()]
    for index in range(thread, root.size, n_threads):
        copy_entry(rules, work.entries, work.order[index], entries, root.start + index)
    if thread == 0:
        batch.counts[block_number()] = count


@kernel
def _pack(firsts: Array, records: Array, counts: Array, places: Array, packed: Array) -> None:
    thread, n_threads = thread_and_count()
    job = block_number()
    for index in range(thread, counts[job], n_threads):
        packed[places[job] + index] = records[firsts[job] + index]
