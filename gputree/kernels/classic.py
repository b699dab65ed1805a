"""The two searches of ID3, C4.5 and C5.0: in histograms, and in small nodes' whole subtrees."""

import math
from typing import NamedTuple

import numpy as np

from gputree.engine.classic import subtree
from gputree.engine.classic.records import BRANCH, GROUP, TRIAL, Method
from gputree.engine.classic.subtree import Desk
from gputree.engine.classic.thresholds import rate_bins
from gputree.engine.fixed_point import count_sums
from gputree.engine.records import CUT, Array, Entries, Rules
from gputree.kernels.batches import Batch, close_subtree, grow_batches, open_subtree
from gputree.kernels.block import block_number, grid_thread, thread_and_count
from gputree.kernels.launch import kernel
from gputree.kernels.memory import Buffer, upload_all, zeros
from gputree.kernels.runtime import cuda
from gputree.kernels.state import State


class _Desks(NamedTuple):
    sums: Array  # [job, thread]
    groups: Array
    trials: Array  # [job]


def rate_cuts(state: State, nodes: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
    rules = state.rules._replace(extras=())
    trials, cuts = (zeros((len(nodes), rules.n_features), kind) for kind in (TRIAL, CUT))
    arguments = rules, upload_all(method), state.histograms, state.send(nodes), trials, cuts
    _rate.for_each(math.prod(trials.shape), *arguments)
    return trials.get(), cuts.get()


@kernel
def _rate(
    count: int,
    rules: Rules,
    method: Method,
    histograms: Array,
    nodes: Array,
    trials: Array,
    cuts: Array,
) -> None:
    if grid_thread() < count:
        index, feature = divmod(grid_thread(), rules.n_features)
        node, trial, cut = nodes[index], trials[index, feature], cuts[index, feature]
        rate_bins(rules, method, node, histograms[node.slot], feature, trial, cut)


def grow_branches(state: State, nodes: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
    rules, uploaded = state.rules._replace(extras=()), upload_all(method)

    def launch(batch: Batch) -> None:
        n_jobs, threads, n_categories, _ = batch.memory.tallies.shape
        desks = _Desks(
            Buffer((n_jobs, threads, 2, count_sums(rules)), np.int64),
            Buffer((n_jobs, threads, n_categories), GROUP),
            zeros((n_jobs, rules.n_features), TRIAL),
        )
        _grow.launch(n_jobs, threads, rules, uploaded, state.entries, state.spare, batch, desks)

    return grow_batches(state, nodes, 2 * nodes["size"], BRANCH, np.uint32, launch)


@kernel
def _grow(
    rules: Rules, method: Method, entries: Entries, spare: Entries, batch: Batch, desks: _Desks
) -> None:
    """Thread 0 keeps the books, and tells the others through shared memory."""
    n_sums, n_children = cuda.shared.array(1, np.int64), cuda.shared.array(1, np.int64)
    (thread, n_threads), job = thread_and_count(), block_number()
    work, offset = open_subtree(rules, entries, spare, batch)
    lists = batch.memory.lists[0, offset:].T
    spare_list = batch.memory.lists[1, offset:, min(thread, rules.n_features - 1)]
    desk = Desk(
        desks.sums[job, thread], batch.memory.tallies[job, thread], desks.groups[job, thread]
    )
    if thread == 0:
        subtree.plant(work, batch.roots[job])

    number, count, trials = 0, 1, desks.trials[job]
    while number < count:
        if thread == 0:
            n_sums[0] = subtree.open_branch(rules, method, work, number)
        cuda.syncthreads()
        first, step, n_tallied = thread, n_threads, 0
        for turn in range(2 if n_sums[0] else 0):
            if turn:
                cuda.syncthreads()
                first = step = rules.n_features
                if thread == 0:
                    first = subtree.choose_test(method, work, trials, number)
            n_tallied = subtree.rate_lists(
                rules, method, work, lists, n_sums[0], desk, trials, first, step
            )
        if thread == 0:
            n_children[0] = subtree.split(
                method, work, lists, trials, desk, n_tallied, number, count
            )
        cuda.syncthreads()
        subtree.divide(work, lists, number, n_children[0], spare_list, thread, n_threads)
        number, count = number + 1, count + n_children[0]
        cuda.syncthreads()
    close_subtree(rules, work, entries, batch, count)
