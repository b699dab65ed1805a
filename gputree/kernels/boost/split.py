"""Each node's best cut: a warp per node and feature, and then a thread per node."""

import numpy as np

from gputree.engine.arithmetic import bits_of, from_bits
from gputree.engine.boost import gains
from gputree.engine.boost.records import CUT, N_CODES, Rules, Scale
from gputree.engine.records import Array
from gputree.kernels.block import block_max, block_number, grid_thread, thread_and_count
from gputree.kernels.launch import WARP, kernel
from gputree.kernels.memory import Buffer, upload, zeros
from gputree.kernels.runtime import cuda


def find_cuts(
    rules: Rules,
    scale: Scale,
    features: Buffer,
    histograms: Buffer,
    nodes: np.ndarray,
    allowed: np.ndarray,
) -> np.ndarray:
    candidates, cuts = zeros(allowed.shape, CUT), Buffer(len(nodes), CUT)
    arguments = rules, scale, features, histograms, upload(nodes), upload(allowed), candidates
    _search.launch(allowed.size, WARP, *arguments)
    _pick.for_each(len(nodes), candidates, cuts)
    return cuts.get()


@kernel
def _search(
    rules: Rules,
    scale: Scale,
    features: Array,
    histograms: Array,
    nodes: Array,
    allowed: Array,
    candidates: Array,
) -> None:
    all_keys, order = cuda.shared.array(N_CODES, np.int64), cuda.shared.array(N_CODES, np.int64)
    thread, n_threads = thread_and_count()
    index, feature = divmod(block_number(), len(features))
    described, node, cut = features[feature], nodes[index], candidates[index, feature]
    parent, bins = gains.parent_of(rules, scale, node, described), histograms[node.slot, feature]
    keys, key = all_keys[: described.n_codes + 1], 0
    if allowed[index, feature] and described.is_categorical:
        gains.key_categories(parent, bins, keys, thread, n_threads)
        cuda.syncthreads()
        gains.rank_categories(keys, order, thread, n_threads)
        cuda.syncthreads()
        if thread == 0:
            key = gains.best_subset(parent, bins, keys, order)
    elif allowed[index, feature]:
        own = gains.best_threshold(parent, bins, described.n_codes, thread, n_threads)
        key = bits_of(block_max(from_bits(own)))
    if thread == 0:
        cut.gain, cut.feature = gains.gain_of(key), feature
        if key and described.is_categorical:
            gains.describe_subset(rules, parent, bins, keys, order, key, cut)
        elif key:
            gains.describe_threshold(rules, parent, bins, described.n_codes, key, cut)


@kernel
def _pick(count: int, candidates: Array, cuts: Array) -> None:
    index = grid_thread()
    if index < count:
        cuts[index] = candidates[index, gains.best_of(candidates[index])]
