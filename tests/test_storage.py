"""Saved models open whole, and damaged files get an error."""

import contextlib
import copy
import json
import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold

import gputree
from tests import zoo

KEPT = Path(__file__).parent / "saved"
TAMPERINGS = 60


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def content_of(model, folder):
    gputree.save(model, folder / "model")
    return (folder / "model").read_bytes()


def opened(content, folder):
    (folder / "other").write_bytes(content)
    return gputree.load(folder / "other")


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_a_model_comes_back_whole(kind, tmp_path):
    model, X = zoo.fitted(kind), zoo.new_rows(kind)
    content = content_of(model, tmp_path)
    loaded = opened(content, tmp_path)
    assert_array_equal(answers(loaded, X), answers(model, X))
    assert loaded.get_params() == model.get_params()
    assert gputree.export_rules(loaded, tree=0) == gputree.export_rules(model, tree=0)
    assert content_of(loaded, tmp_path) == content


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_files_of_format_3_open(kind):
    model = gputree.load(KEPT / f"{re.sub(r'[^a-z0-9]+', '_', kind.lower())}.gputree")
    expected = json.loads((KEPT / "answers.json").read_text())
    X = pd.DataFrame(expected["rows"])[model.feature_names_in_]
    assert answers(model, X).ravel().tolist() == pytest.approx(expected[kind])


def test_unusual_state_is_kept_and_a_splitter_is_left_out(tmp_path):
    X = pd.DataFrame(
        {"id": 2**60 + np.arange(8), "day": pd.date_range("2024", periods=8, tz="UTC")}
    )
    y = np.array([[0, 1, 0, 1, 2, 2, 0, 0], [0, 0, 0, 1, 1, 1, 1, 1]]).T
    weights, random = [{0: 2.0, 1: np.float32(1), 2: 1}, {0: 1, 1: 1}], np.random.RandomState(3)
    model = gputree.DecisionTreeClassifier(
        class_weight=weights, random_state=random, ccp_cv=KFold(2)
    )
    with pytest.warns(UserWarning, match="ccp_cv=KFold.* default"):
        loaded = opened(content_of(model.fit(X, y), tmp_path), tmp_path)
    assert_array_equal(loaded.predict(X), y)
    assert (loaded.class_weight, loaded.ccp_cv) == (weights, 10)
    assert loaded.random_state.rand() == random.rand()


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    old = content_of(zoo.fitted("tree"), tmp_path)

    def run_out(_descriptor):
        assert (tmp_path / "model").read_bytes() == old  # as a kill would leave it
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", run_out)
    with pytest.raises(OSError, match="No space"):
        gputree.save(zoo.fitted("forest"), tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


def test_a_cut_altered_or_newer_file_is_refused(tmp_path):
    content, random = content_of(zoo.fitted("tree"), tmp_path), np.random.default_rng(0)
    for place in [*range(30), *random.integers(len(content), size=100)]:
        altered = content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]
        for damaged in (content[:place], altered):
            with pytest.raises(
                ValueError, match=r"not a file that|cut short or damaged|newer gputree"
            ):
                opened(damaged, tmp_path)
    with pytest.raises(ValueError, match="newer gputree"):
        opened(content[:8] + b"\x63" + content[9:], tmp_path)


def test_what_the_checksum_cannot_catch_is_checked(tmp_path):
    model = copy.deepcopy(zoo.fitted("forest"))
    (fit,) = model._forest.fits
    model._forest.fits = [fit._replace(bootstrap=fit.bootstrap._replace(cumulative=np.ones(2)))]
    with pytest.raises(ValueError, match="its draws are wrong"):
        opened(content_of(model, tmp_path), tmp_path)
    with pytest.raises(ValueError, match="'max_depth' parameter"):
        gputree.save(model.set_params(max_depth=-1), tmp_path / "model")


def tampered(content, random):
    """One number is changed, in the header or in an array, and the checksum is made to match."""
    length = struct.unpack_from("<Q", content, 16)[0]
    header, data = content[24 : 24 + length], bytearray(content[24 + length : -4])
    wrong = int(random.choice([-3, -2, -1, 0, 1, 2, 3, 7, 40, 2**31 - 1]))
    if random.random() < 0.4:
        start, stop = (spans := [own.span() for own in re.finditer(rb"\d+", header)])[
            random.integers(len(spans))
        ]
        header = header[:start] + str(wrong).encode() + header[stop:]
    else:
        arrays = re.findall(rb'"array":\["([<|][ifu]\d)",\[([1-9]\d*)[\d,]*\],(\d+)', header)
        dtype, count, start = arrays[random.integers(len(arrays))]
        values = np.frombuffer(data, dtype.decode(), int(count), int(start))
        is_nan = values.dtype.kind == "f" and random.random() < 0.3
        values[random.integers(len(values))] = (
            np.nan if is_nan else np.array(wrong).astype(values.dtype)
        )
    body = content[:16] + struct.pack("<Q", len(header)) + header + data
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", zoo.KINDS)
def test_no_wrong_number_leads_compiled_code_astray(kind, tmp_path):
    """The tests run with bounds checks, under which a stray index is an IndexError."""
    content, X = content_of(zoo.fitted(kind), tmp_path), zoo.new_rows(kind)
    random, n_opened = np.random.default_rng(0), 0
    for _ in range(TAMPERINGS):
        try:
            model = opened(tampered(content, random), tmp_path)
        except ValueError as error:
            assert re.search("sound model|newer gputree", str(error))
            continue
        n_opened += 1
        with contextlib.suppress(ValueError):  # such as a column's changed name
            model.predict(X)
            gputree.export_rules(model, tree=0)
    assert 0 < n_opened < TAMPERINGS
