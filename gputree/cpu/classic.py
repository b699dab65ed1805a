"""The two searches of ID3, C4.5 and C5.0: in histograms, and in small nodes' whole subtrees."""

import numpy as np

from gputree.cpu.partition import copy_entries
from gputree.cpu.split import SCAN_TASK_BYTES
from gputree.cpu.state import State
from gputree.cpu.subtree import SortedLists, blank_subtree, open_lists, presort, run_batches
from gputree.engine.arithmetic import wide
from gputree.engine.classic import subtree
from gputree.engine.classic.records import BRANCH, GROUP, TRIAL, Method
from gputree.engine.classic.subtree import Desk
from gputree.engine.classic.thresholds import rate_bins
from gputree.engine.fixed_point import count_sums
from gputree.engine.lists import Subtree, is_stopped
from gputree.engine.partition import copy_entry
from gputree.engine.records import CUT, Array, Entries, Rules, join_records
from gputree.engine.subtree import rooted_at, tally_shape
from gputree.jit import compiled
from gputree.workers import spans_of


def rate_cuts(state: State, nodes: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
    rules, histograms = state.rules._replace(extras=()), state.histograms
    trials, cuts = (np.zeros((len(nodes), rules.n_features), kind) for kind in (TRIAL, CUT))
    state.workers.run(
        lambda span: _rate_cuts(rules, method, histograms, nodes[span], trials[span], cuts[span]),
        spans_of(len(nodes), SCAN_TASK_BYTES // histograms[0].nbytes),
    )
    return trials, cuts


@compiled
def _rate_cuts(
    rules: Rules, method: Method, histograms: Array, nodes: Array, trials: Array, cuts: Array
) -> None:
    for index, node in enumerate(nodes):
        for feature in range(rules.n_features):
            trial, cut = trials[index, feature], cuts[index, feature]
            rate_bins(rules, method, node, histograms[node.slot], feature, trial, cut)


def grow_branches(state: State, nodes: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
    rules, counts = state.rules._replace(extras=()), np.empty(len(nodes), np.int64)
    found: dict[int, np.ndarray] = {}

    def grow(span: slice) -> None:
        roots = nodes[span]
        longest = int(roots["size"][0])
        tally = np.empty(tally_shape(state.rules, state.n_categories, longest), np.int64)
        desk = Desk(np.empty((2, count_sums(rules)), np.int64), tally, np.empty(len(tally), GROUP))
        work = blank_subtree(state, longest, np.uint32, np.empty(2 * roots["size"].sum(), BRANCH))
        lists, trials = presort(state, roots), np.empty(rules.n_features, TRIAL)
        own = state.entries, roots, lists, work, desk, trials, state.workers.stop, counts[span]
        found[span.start] = work.splits[: _grow(rules, method, *own)].copy()

    run_batches(state, grow, nodes["size"], rules.n_features)
    return join_records([found[start] for start in sorted(found)], BRANCH), counts


@compiled
def _grow(
    rules: Rules,
    method: Method,
    entries: Entries,
    roots: Array,
    all_lists: SortedLists,
    memory: Subtree,
    desk: Desk,
    trials: Array,
    stop: tuple,
    counts: Array,
) -> int:
    """Returns the number of nodes written."""
    first = 0
    for job, root in enumerate(roots):
        copy_entries(rules, entries, root.start, root.start + root.size, memory.entries)
        work = rooted_at(rules, memory, root, first)
        lists = open_lists(all_lists, rules, (), work.entries, root, job).items[0]
        subtree.plant(work, root)
        number, count = wide(0), wide(1)
        while number < count and not is_stopped(stop):
            n_sums = subtree.open_branch(rules, method, work, number)
            feature, step, n_tallied = 0, 1, 0
            for turn in range(2 if n_sums else 0):  # a loop, so that the search is compiled once
                if turn:
                    feature, step = subtree.choose_test(method, work, trials, number), len(trials)
                n_tallied = subtree.rate_lists(
                    rules, method, work, lists, n_sums, desk, trials, feature, step
                )
            n_children = subtree.split(method, work, lists, trials, desk, n_tallied, number, count)
            subtree.divide(work, lists, number, n_children, all_lists.spare, 0, 1)
            number, count = number + 1, count + n_children
        for index in range(root.size):
            copy_entry(rules, work.entries, work.order[index], entries, root.start + index)
        counts[job] = count
        first += count
    return first
