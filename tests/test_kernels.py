"""Kernels whose limits a small fit does not reach, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.engine.boost.losses import SLOPE_STEPS
from gputree.engine.boost.records import FEATURE, MISSING, N_CODES, NODE
from gputree.engine.records import NONE
from gputree.kernels.boost.histogram import build_histograms
from gputree.kernels.memory import Buffer, upload
from gputree.kernels.quantize import words_of


@pytest.mark.parametrize(
    ("n_features", "shared_kb"), [(5, 48), (12, 48), (20, 99), (43, 64), (43, 99)]
)
def test_boosted_histograms_carry_the_steepest_slopes(n_features, shared_kb, tune):
    """Feature 0 has one code, and feature 1 leaves a bin just short of being emptied."""
    tune("kernels.boost.histogram", WANTED_BLOCKS=1, shared_bytes=lambda: shared_kb << 10)
    random, n_rows, steepest = np.random.default_rng(n_features), 5000, int(2 * SLOPE_STEPS)
    codes = random.integers(N_CODES, size=(n_rows, -(-n_features // 8) * 8), dtype=np.uint8)
    codes[:, 0], codes[:, 1] = 7, np.where(np.arange(n_rows) < 1536 - 511, 0, MISSING)
    gradients = np.where(np.arange(n_rows) < 4000, steepest, random.integers(-steepest, 9, n_rows))
    hessians = np.where(np.arange(n_rows) < 4000, steepest, random.integers(1, steepest, n_rows))
    features, nodes = np.zeros(n_features, FEATURE), np.zeros(1, NODE)
    features["n_codes"], nodes["size"] = MISSING, n_rows
    rows = upload(np.arange(n_rows, dtype=np.int32)[None])
    histograms = Buffer((1, n_features, 3, N_CODES), np.int64)
    fixed = words_of(upload(codes)), upload(features), upload(gradients << 32 | hessians), rows
    build_histograms(*fixed, nodes, np.array([NONE]), histograms)
    expected = np.zeros((n_features, 3, N_CODES), np.int64)
    for feature in range(n_features):
        for channel, amounts in enumerate((1, gradients, hessians)):
            np.add.at(expected[feature, channel], codes[:, feature], amounts)
    assert_array_equal(histograms.get()[0], expected.cumsum(axis=2))
