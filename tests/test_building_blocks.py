import gc
import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gputree.boosting.holding_out import drawn_evenly
from gputree.cpu.network import BLOCK, sort_first
from gputree.cpu.quantize import Encoder, find_edges
from gputree.engine import arithmetic, draws
from gputree.engine.pieces import cut_into_pieces
from gputree.engine.records import NODE
from gputree.jit import cached
from gputree.sums import totals_by
from gputree.workers import Workers


def test_log_is_accurate_to_the_last_digits():
    log = numba.njit(lambda value: arithmetic.log(value))
    random = np.random.default_rng(0)
    values = np.concatenate(
        [np.exp(random.uniform(-700, 700, 500)), 1 + random.normal(0, 0.1, 500)]
    )
    assert_allclose([log(v) for v in values], [math.log(v) for v in values], rtol=5e-16)
    assert log(1.0) == 0


def test_exp_is_accurate_to_the_last_digits_and_stays_finite():
    exp = numba.njit(lambda value: arithmetic.exp(value))
    values = np.random.default_rng(0).uniform(-700, 700, 1000)
    assert_allclose([exp(v) for v in values], np.exp(values), rtol=1e-15)
    assert exp(0.0) == 1 and 0 < exp(-math.inf) < 1e-307 and 1e307 < exp(math.inf) < math.inf


def test_the_network_sorts_lists_of_any_length():
    sort, random = numba.njit(lambda *given: sort_first(*given)), np.random.default_rng(0)
    for count in (*range(1, 300), 1023, 1024, 1025, 5000):
        items = random.integers(-(2**63), 2**63, count + BLOCK + 1) >> random.integers(64)
        expected, beyond = np.sort(items[:count]), items[-1]
        sort(items, count)
        assert_array_equal(items[:count], expected)
        assert items[-1] == beyond


@numba.njit
def first_pairs(count, n_seeds):
    pairs = np.zeros((count, count))
    for seed in range(n_seeds):
        pairs[draws.shuffled(count, seed, 0), draws.shuffled(count, seed, 1)] += 1
    return pairs


@pytest.mark.parametrize("count", [3, 4, 5, 9, 28, 70])
def test_every_pair_of_features_is_drawn_about_equally_often(count):
    pairs = first_pairs(count, 3000 * count * (count - 1))
    assert_allclose(pairs, 3000 * (1 - np.eye(count)), 0.12)


def test_pieces_cover_their_nodes_once():
    nodes = np.zeros(3, NODE)
    nodes["start"], nodes["size"] = [100, 0, 50], [25, 5, 3]
    assert cut_into_pieces(nodes, 10).tolist() == [
        *[(0, 100, 110, 0), (0, 110, 120, 1), (0, 120, 125, 2)],
        *[(1, 0, 5, 2), (2, 50, 53, 3)],
    ]


def codes_of(column, n_bins):
    X, codes, workers = column[:, None], np.empty((len(column), 1), np.uint8), Workers(1)
    edges, _ = find_edges(X, np.arange(len(X)), np.zeros(1, np.int64), n_bins, False, workers)
    Encoder(edges).fill(X, codes, workers)
    return codes[:, 0]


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


def test_sums_of_floats_are_exact_in_any_order():
    random = np.random.default_rng(0)
    groups = random.integers(3, size=5000)
    values = random.standard_normal(5000) * 10.0 ** (
        random.integers(9, size=5000) + 140 * (groups - 1)
    )
    found, order = totals_by(values, groups, 4), random.permutation(5000)
    exact = [math.fsum(values[groups == group]) for group in range(4)]
    assert found.tolist() == pytest.approx(exact, rel=3e-16, abs=0)
    assert totals_by(values[order], groups[order], 4).tolist() == found.tolist()


def test_held_out_rows_are_an_even_draw_from_each_class():
    classes, weights = np.arange(400) % 4 // 3 * 1.0, (np.arange(400) >= 40) * 1.0
    classes[-1] = 2
    draws = np.array([drawn_evenly(weights, classes, 3, 90, seed) for seed in range(400)])
    assert {tuple(np.bincount(classes[own].astype(int), minlength=3)) for own in draws} == {
        (68, 22, 0)
    }
    assert not draws[:, :40].any()
    assert np.abs(draws[:, 40:-1].mean(axis=0) - 0.25).max() < 0.09


@pytest.mark.parametrize("was_enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(was_enabled):
    namespace = {"__name__": "gputree.example"}
    exec("def halve(number): return number.half", namespace)
    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            cached(numba.njit, namespace["halve"])(1)
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


def test_as_float_rounds_as_a_conversion_does():
    random = np.random.default_rng(0)
    wholes = random.integers(-(2**63), 2**63 - 1, 2000) >> random.integers(64, size=2000)
    edges = [0, -1, 2**53 + 1, 2**53 + 3, -(2**53) - 1, 2**63 - 1, -(2**63), 2**32, -(2**32)]
    convert = numba.njit(lambda whole: arithmetic.as_float(whole))
    for whole in [*edges, *wholes.tolist()]:
        assert convert(whole).hex() == float(whole).hex()
