"""Checks one GPU stage against the CPU, on the CPU's own state, so no other stage can fail it."""

import copy
from collections import Counter
from unittest import mock

import numpy as np

from gputree import training
from gputree.cpu.backend import CpuBackend
from gputree.engine.records import CATEGORY, COUNT, Entries
from gputree.engine.routing import Ensemble

CATEGORY_STAGES = "read_histograms", "tally"
STAGES = (
    *("quantize", "zoom", "build_histograms", "find_cuts", *CATEGORY_STAGES),
    *("mark", "refine", "partition", "grow_subtrees", "summarize_leaves"),
)
_TREE_ARRAYS = (
    *("feature", "threshold", "missing_go_to_left", "n_node_samples"),
    *("weighted_n_node_samples", "value", "impurity", "children_right"),
)


def _differing(expected, actual):
    """The indices along the first axis at which two arrays of one shape differ in any bit."""
    bits = [np.ascontiguousarray(array).view(np.uint8) for array in (expected, actual)]
    return np.flatnonzero((bits[0] != bits[1]).reshape(len(expected), -1).any(axis=1))


def assert_same_tree(expected, actual):
    count = min(expected.node_count, actual.node_count)
    found = []
    for name in _TREE_ARRAYS:
        ours, theirs = getattr(expected, name)[:count], getattr(actual, name)[:count]
        for node in _differing(ours, theirs)[:1]:
            # A different split changes sums and numbers above it, so it is named first.
            rank = name not in _TREE_ARRAYS[:4], node
            found.append((rank, f"node {node} differs in {name}: {ours[node]!r}, {theirs[node]!r}"))
    assert not found, min(found)[1]
    assert expected.node_count == actual.node_count
    _assert_same("subsets", tuple(expected.subsets), tuple(actual.subsets))
    _assert_same("branches", tuple(expected.branches), tuple(actual.branches))


def assert_same_ensemble(expected, actual):
    """Of two forests, or two boosted models."""
    forests = [vars(model).get("_forest") for model in (expected, actual)]
    groves = (
        [forest.grove for forest in forests] if forests[0] else (expected._grove, actual._grove)
    )
    for name, ours, theirs in zip(Ensemble._fields, *(own.ensemble for own in groves), strict=True):
        _assert_same(name, ours, theirs)
    _assert_same("base", groves[0].base, groves[1].base)
    for number in range(len(forests[0] or ())):
        assert_same_tree(*(forest.tree(number) for forest in forests))
    for name in ("train_score_", "validation_score_", "oob_score_"):
        if hasattr(expected, name):
            _assert_same(name, *(np.atleast_1d(getattr(own, name)) for own in (expected, actual)))


def assert_same_model(expected, actual):
    """Of two trees, forests or boosted models, with what they know of their tables."""
    if hasattr(expected, "tree_"):
        assert_same_tree(expected.tree_, actual.tree_)
    else:
        assert_same_ensemble(expected, actual)
    for name in ("classes_", "feature_names_in_"):
        np.testing.assert_array_equal(vars(expected).get(name), vars(actual).get(name), strict=True)
    for ours, theirs in zip(_schema_of(expected), _schema_of(actual), strict=True):
        np.testing.assert_equal(tuple(ours), tuple(theirs))


def _schema_of(model):
    held = vars(model)
    return (held.get("tree_") or held.get("_grove") or model._forest.grove).schema


def assert_same_classic(expected, actual):
    for ours, theirs in zip(expected._trees, actual._trees, strict=True):
        assert_same_tree(ours, theirs)
    for ours, theirs in zip(expected._books, actual._books, strict=True):
        if ours or theirs:
            _assert_same("rules", *((own.rules, *own.conditions) for own in (ours, theirs)))


def _in_order(tallies):
    """Each tally's meaningful columns, by category."""
    columns = np.r_[CATEGORY, COUNT : tallies.rows.shape[1]]
    parts = (tallies.rows[start:stop, columns] for start, stop in tallies.spans.reshape(-1, 2))
    return tallies.squares, *(part[part[:, 0].argsort()] for part in parts)


def _assert_same(what, expected, actual):
    if isinstance(expected, tuple):
        for ours, theirs in reversed(list(zip(expected, actual, strict=True))):
            _assert_same(what, ours, theirs)
        return
    assert expected.shape == actual.shape, f"{what}: shapes {expected.shape}, {actual.shape}"
    for field in expected.dtype.names or ():
        _assert_same(f"{what}, {field}", expected[field], actual[field])
    if not expected.dtype.names and len(expected):
        for index in _differing(expected, actual)[:1]:
            raise AssertionError(f"{what} at {index}: CPU {expected[index]}, GPU {actual[index]}")


class Lockstep:
    """A backend that runs on the CPU, and repeats each call of one stage on the GPU."""

    solo_rows = 0  # which would hide the stages

    def __init__(self, stage, calls, *arguments):
        self._stage, self._calls, self._cpu = stage, calls, CpuBackend(*arguments)

    def __getattr__(self, name):
        return self._checked if name == self._stage else getattr(self._cpu, name)

    def mark(self, *arguments):
        self._marked = arguments
        return (self._checked if self._stage == "mark" else self._cpu.mark)(*arguments)

    def _mirror(self):
        """A GPU backend in the CPU's state, and its entries."""
        from gputree.kernels.backend import CudaBackend
        from gputree.kernels.memory import upload
        from gputree.kernels.quantize import words_of
        from gputree.kernels.runtime import cupy

        cpu = self._cpu
        entries = Entries(*map(cupy.asarray, cpu.entries))
        gpu = CudaBackend(cpu.X, 1)
        gpu.start(entries, cpu.rules)
        if hasattr(cpu, "codes"):
            gpu.codes, gpu.borders, gpu.marks, gpu.histograms = map(
                upload, (cpu.codes, cpu.borders, cpu.marks, cpu.histograms)
            )
            gpu.words = words_of(gpu.codes)
        return gpu, entries

    def _checked(self, *arguments):
        cpu, stage, (gpu, entries) = self._cpu, self._stage, self._mirror()
        self._calls[stage] += 1
        what = f"{stage}, call {self._calls[stage]}"
        if stage == "refine":  # it reads what the same device's `mark` left
            gpu.mark(*self._marked)
        actual = getattr(gpu, stage)(*copy.deepcopy(arguments))
        expected = getattr(cpu, stage)(*arguments)
        if stage == "quantize":
            for backend in (cpu, gpu):
                backend.reserve(1, 1)
        if stage == "tally":
            _assert_same(what, _in_order(expected), _in_order(actual))
        elif expected is not None:
            _assert_same(what, expected, actual)
        _assert_same(f"{what}, entries", cpu.entries, tuple(array.get() for array in entries))
        if stage in ("quantize", "zoom"):
            used = np.s_[..., : cpu.rules.n_features]
            _assert_same(f"{what}, codes", cpu.codes[used], gpu.codes.get()[used])
            _assert_same(f"{what}, borders", cpu.borders, gpu.borders.get())
        if stage == "mark":
            _assert_same(f"{what}, marks", cpu.marks, gpu.marks.get())
        if stage == "build_histograms":
            slots = np.union1d(arguments[0]["slot"], arguments[1][arguments[1] >= 0])
            _assert_same(f"{what}, histograms", cpu.histograms[slots], gpu.histograms.get()[slots])
        return expected


def check_stage(stage, model, *data):
    """Fit `model` on the CPU, checking `stage` on the way. Returns how often that ran."""
    calls = Counter()
    with mock.patch.object(training, "CpuBackend", lambda *made: Lockstep(stage, calls, *made)):
        model.set_params(device="cpu").fit(*data)
    return calls[stage]
