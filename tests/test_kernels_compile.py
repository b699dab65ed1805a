"""Every kernel, in the signatures that a varied workload launches, through NVIDIA's compiler."""

import importlib.metadata
import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from bench.cases import make_case
from gputree.grow import grower
from gputree.kernels.launch import Kernel
from tests.conftest import needs_emulator

CAPABILITIES = ["75", "90"]
# In bytes. The first two want more registers than a thread can have, and the last is rationed.
MOST_SPILLED = {"subtree._grow": 256, "classic._grow": 96, "boost.histogram._count": 16}
HAS_COMPILER = any(importlib.metadata.distributions(name="nvidia-cuda-nvcc"))

pytestmark = [
    needs_emulator,
    pytest.mark.skipif(
        not HAS_COMPILER and not (os.environ.get("CI") and sys.version_info < (3, 15)),
        reason="needs `uv run --group nvcc pytest`",
    ),
]


@pytest.fixture(scope="session")
def compilers(tmp_path_factory):
    import cupy

    from tests.emulator.driver import signatures

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grower, "EXACT_TABLE_ROWS", 500)
        patch.setattr(grower, "EXACT_NODE_ROWS", 300)
        for max_bins in (15, 256):  # one-byte and two-byte codes
            model, (X, y, _) = make_case(
                "regression", 2000, max_depth=4, max_bins=max_bins, device="cuda"
            )
            X[:700], y[:700] = 99, y[:700] + 99  # equal rows, which zooming tries to part
            model.fit(X, cupy.asarray(y.astype("float32"))).predict(cupy.asarray(X[:9]))
        # What other settings add, on a table of columns. A sparse table only changes how to read.
        model, (X, y, _) = make_case("categories", 2000, max_depth=4, max_bins=15, device="cuda")
        X[:700], y[:700] = 3, np.arange(700) % 2
        model.fit(X, y).predict(cupy.asarray(X[:9]))
        model, (X, y, _) = make_case("two classes", 2000, max_depth=3, device="cuda")
        model.fit(sparse.csr_array(X), y)
        model, (X, y, _) = make_case("C4.5", 1100, max_depth=2, max_bins=15, device="cuda")
        model.fit(X, y).predict(cupy.asarray(X[:9]))
        for case in ("forest", "boosting, three classes"):
            model, (X, y, _) = make_case(case, 200, device="cuda", categorical_features=None)
            model.fit(X, y).predict(cupy.asarray(X[:9]))
            model.predict(cupy.asarray(X[:9].astype("float32")))
    folder = tmp_path_factory.mktemp("kernels")
    # The largest kernel would show nothing more of sparse tables than the others do.
    ours = {
        key: shapes
        for key, shapes in signatures.items()
        if key[0].startswith("gputree") and not ("SparseRows" in key[2] and key[1] == "_grow")
    }
    (folder / "launches").write_bytes(pickle.dumps(ours))
    plain = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    run = subprocess.Popen(
        [sys.executable, "-m", "tests.compile_kernels", folder, *CAPABILITIES],
        cwd=Path(__file__).parents[1],
        env={**plain, "NUMBA_CACHE_DIR": str(folder / "cache")},
    )
    yield ours, run, folder
    run.kill()
    run.wait()


@pytest.fixture(scope="session")
def reports(compilers):
    _, run, folder = compilers
    assert run.wait() == 0
    return json.loads((folder / "report").read_text())


@pytest.fixture(params=CAPABILITIES)
def compiled(request, reports):
    assert all(
        kernel["architecture"].startswith(f"sm_{request.param}")
        for kernel in reports[request.param]
    )
    return reports[request.param]


def test_the_workload_launches_every_kernel(compilers):
    defined = {
        (name, member)
        for name, module in list(sys.modules.items())
        if name.startswith("gputree.kernels.")
        for member, value in vars(module).items()
        if isinstance(value, Kernel)
    }
    assert {key[:2] for key in compilers[0]} == defined


def test_every_launch_compiles(compilers, compiled):
    assert len(compiled) == len(compilers[0])
    assert sum(kernel["kernel"] == "quantize._recode" for kernel in compiled) >= 2


def test_launches_pass_the_parameters_that_kernels_declare(compiled):
    for kernel in compiled:
        declared = kernel["ptx"].partition(".entry ")[2].partition(")")[0]
        widths = re.findall(r"\.param \.[ufb](\d+)", declared)
        assert widths == ["64"] * kernel["n_parameters"], kernel["kernel"]


def test_no_product_can_fuse_with_a_sum(compiled):
    assert [kernel["kernel"] for kernel in compiled if "fma.rn.f64" in kernel["ptx"]] == []
    # The assembler may still fuse a product that has no rounding mode with the sum that uses it.
    for kernel in compiled:
        products = set(re.findall(r"\bmul\.f64\s+(%\w+)", kernel["ptx"]))
        summed = re.findall(r"\b(?:add|sub)\.f64\s+%\w+, (\S+), (\S+);", kernel["ptx"])
        assert not products & {operand for pair in summed for operand in pair}, kernel["kernel"]


def test_little_spills_and_shared_memory_fits_every_gpu(compiled):
    for kernel in compiled:
        frame = int(re.search(r"(\d+) bytes stack frame", kernel["ptxas"])[1])
        assert frame <= MOST_SPILLED.get(kernel["kernel"], 0), kernel["kernel"]
        assert all(
            int(size) <= 48 << 10 for size in re.findall(r"(\d+) bytes smem", kernel["ptxas"])
        )


def test_histograms_use_native_atomics(compiled):
    counting = [each["ptx"] for each in compiled if each["kernel"].endswith("histogram._count")]
    assert len(counting) == 3  # plain, extended and boosted
    for ptx in counting:
        assert "atom.shared.add.u32" in ptx
        assert ".cas." not in ptx and "atom.shared.add.u64" not in ptx
