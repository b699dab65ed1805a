import math

import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gputree.cpu.backend import CpuBackend
from gputree.cpu.workers import Workers
from gputree.engine import arithmetic
from gputree.engine.pieces import cut_into_pieces
from gputree.engine.records import NODE, Entries, Rules


def test_log_is_accurate_to_the_last_digits():
    log = numba.njit(lambda value: arithmetic.log(value))
    random = np.random.default_rng(0)
    values = np.concatenate(
        [np.exp(random.uniform(-700, 700, 500)), 1 + random.normal(0, 0.1, 500)]
    )
    assert_allclose([log(v) for v in values], [math.log(v) for v in values], rtol=5e-16)
    assert log(1.0) == 0


def test_pieces_cover_their_nodes_once():
    nodes = np.zeros(3, NODE)
    nodes["start"], nodes["size"] = [100, 0, 50], [25, 5, 3]
    assert cut_into_pieces(nodes, 10).tolist() == [
        *[(0, 100, 110, 0), (0, 110, 120, 1), (0, 120, 125, 2)],
        *[(1, 0, 5, 2), (2, 50, 53, 3)],
    ]


def codes_of(column, n_bins):
    entries = Entries(np.arange(len(column), dtype=np.int32), np.zeros(len(column)), np.ones(1))
    backend = CpuBackend(column[:, None], 1, Workers(1))
    backend.start(entries, Rules(0, 0, 1, 0, 1, 1, 1, 2, 1, 0.0, 1.0, 1.0, 0, 0, ()))
    backend.quantize(n_bins, 1)
    return backend.codes[:, 0]


def test_bins_are_even_whatever_the_distribution():
    normal = np.sort(np.random.default_rng(0).standard_normal(25_500))
    for column in (normal, np.exp(30 * normal), 1e15 + np.arange(25_500.0)):
        assert_array_equal(codes_of(column, 255), np.arange(25_500) // 100)


def test_a_frequent_value_leaves_the_other_bins_to_the_rest():
    codes = codes_of(np.concatenate([np.arange(-100.0, 0), np.zeros(20_000), [np.nan]]), 101)
    assert_array_equal(codes, [*range(100), *[100] * 20_000, 101])


def test_a_frequent_value_shares_its_bin_with_no_unsampled_value():
    column = np.minimum(np.random.default_rng(0).standard_normal(300_000), -1)
    codes = codes_of(column, 255)
    assert_array_equal(codes == codes[column.argmax()], column == -1)
