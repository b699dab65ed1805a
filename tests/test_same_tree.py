"""One thread, many threads and the kernels give the same bits, however the work is scheduled."""

import numpy as np
import pytest
from sklearn.base import clone

from bench.cases import CASES, make_case
from bench.lockstep import CATEGORY_STAGES, STAGES, assert_same_tree, check_stage
from gputree import DecisionTreeClassifier
from gputree.cpu.backend import CpuBackend
from gputree.generated import generated_table
from gputree.kernels.backend import CudaBackend

ALL_PATHS = {"quantile bins", "refine", "zoom", "subtraction", "spanning", "subtrees"}


@pytest.fixture
def paths(monkeypatch):
    """The paths that fits have taken."""
    taken = set()
    signs = {
        "quantize": ("quantile bins", lambda _, n_bins: n_bins < 100),
        "partition": ("refine", lambda _, _nodes, _pieces, cuts: (cuts["split_window"] >= 0).any()),
        "zoom": ("zoom", lambda *_: True),
        "build_histograms": ("subtraction", lambda _, _nodes, parents: (parents >= 0).any()),
        "mark": ("spanning", lambda _, pieces, cuts, _sides: len(pieces) > len(cuts)),
        "grow_subtrees": ("subtrees", lambda _, nodes, _gain: len(nodes) > 1),
    }

    def watch(run, path, is_taken):
        def watched(*arguments):
            taken.update([path] if is_taken(*arguments) else [])
            return run(*arguments)

        return watched

    for backend in (CpuBackend, CudaBackend):
        for stage, sign in signs.items():
            monkeypatch.setattr(backend, stage, watch(getattr(backend, stage), *sign))
    return taken


@pytest.fixture
def small_pieces(tune):
    tune("cpu.state", MIN_PART_ROWS=50)
    tune("cpu.histogram", MIN_TASK_ROWS=50)
    tune("cpu.split", SCAN_TASK_BYTES=1, REFINE_TASK_ROWS=20)
    tune("cpu.subtree", BATCH_CELLS=500)
    tune("cpu.quantize", TASK_CELLS=1)
    tune("cpu.leaves", TASK_ROWS=100)
    tune("kernels.state", MIN_PART_ROWS=300)
    tune("kernels.tally", BATCH_BYTES=10_000)
    tune("grow.categories", _TASK_CATEGORIES=1)
    tune("kernels.histogram", MIN_PART_ROWS=300)


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("case", CASES)
def test_every_path_gives_the_same_tree(device, case, paths, request):
    model, data = make_case(case, 900, max_bins=31, device="cpu", n_jobs=1)
    expected = model.fit(*data).tree_
    request.getfixturevalue("small_pieces")
    paths.clear()
    model.set_params(device=device, n_jobs=3).fit(*data)
    assert model.device_ == device
    skipped = {"random": "refine", "five classes, entropy, weights": "subtraction"}.get(case)
    assert paths == ALL_PATHS - {skipped}
    assert_same_tree(expected, model.tree_)


@pytest.mark.usefixtures("histograms_early", "small_pieces")
@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_matches_the_cpu(stage):
    case = "three outputs" if stage in CATEGORY_STAGES else "regression, weights"
    model, data = make_case(case, 700, seed=1, max_bins=15)
    assert check_stage(stage, model, *data) > 0


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("case", ["two classes", "five classes, entropy, weights", "regression"])
@pytest.mark.parametrize(
    "thresholds",
    [
        {"cpu.backend": {"HISTOGRAM_BYTES": 1}, "kernels.backend": {"HISTOGRAM_BYTES": 1}},
        {
            "cpu.backend": {"HISTOGRAM_BYTES": 30_000},
            "kernels.backend": {"HISTOGRAM_BYTES": 30_000},
        },
        {"cpu.histogram": {"TILE_BYTES": 600}, "kernels.batches": {"BATCH_BYTES": 100_000}},
    ],
    ids=["one slot", "few slots", "tiles and batches"],
)
def test_scarce_memory_changes_nothing(device, case, thresholds, tune):
    model, data = make_case(case, 400, seed=2, max_bins=31, device="cpu")
    expected = model.fit(*data).tree_
    for module, values in thresholds.items():
        tune(module, **values)
    assert_same_tree(expected, model.set_params(device=device).fit(*data).tree_)


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize(
    ("n_features", "n_classes", "max_bins"),
    [(70, 2, 255), (19, 0, 255), (12, 60, 255), (13, 3, 700)],
    ids=["wide", "regression tiles", "no shared memory", "two-byte codes"],
)
def test_every_layout_of_histograms_gives_the_same_tree(n_features, n_classes, max_bins):
    X, y = generated_table(900, n_features, n_classes)
    model = make_case(
        "two classes" if n_classes else "regression", 2, max_depth=2, max_bins=max_bins
    )[0]
    on_cpu, on_gpu = (clone(model).set_params(device=d).fit(X, y) for d in ("cpu", "cuda"))
    assert_same_tree(on_cpu.tree_, on_gpu.tree_)


@pytest.mark.usefixtures("histograms_early")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("n_jobs", [1, 4])
def test_a_thread_by_itself_makes_the_splits_of_the_batches(case, n_jobs, tune):
    model, data = make_case(case, 3000, seed=3, max_bins=15, device="cpu", n_jobs=n_jobs)
    tune("cpu.solo", MOST_ROWS=0)
    expected = model.fit(*data).tree_
    tune("cpu.solo", MOST_ROWS=3000, QUICK_STEPS=10**6)
    assert_same_tree(expected, model.fit(*data).tree_)


@pytest.mark.parametrize("case", CASES)
def test_default_thresholds_give_the_same_tree(real_device, case):
    model, data = make_case(case, 150_000, device="cpu", n_jobs=1)
    expected = model.fit(*data).tree_
    assert_same_tree(expected, model.set_params(device=real_device, n_jobs=5).fit(*data).tree_)


def test_the_comparison_names_the_first_node_that_differs():
    X, y = np.arange(4.0)[:, None], [0, 1, 2, 2]
    tree = DecisionTreeClassifier().fit(X, y).tree_
    X[0] = 0.5
    with pytest.raises(AssertionError, match="node 1 differs in threshold"):
        assert_same_tree(tree, DecisionTreeClassifier().fit(X, y).tree_)
