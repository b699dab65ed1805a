import builtins
import re
import subprocess
from contextlib import nullcontext, redirect_stdout
from io import StringIO

import pytest

from bench import gpu, gpu_check, grid, peers
from bench.__main__ import main
from bench.cases import make_case
from bench.grid.cells import Cell, Timing
from bench.lockstep import CATEGORY_STAGES, STAGES, check_stage
from gputree.generated import generated_table
from gputree.kernels.backend import CudaBackend
from tests.conftest import HAS_GPU


def test_the_benchmark_prints_each_library(capsys):
    main(["--rows", "3000", "--predicted", "1500", "--depth", "3", "--peers", "scikit-learn"])
    ours, theirs = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
    assert (ours[0], theirs[0]) == ("gputree", "scikit-learn")
    assert (ours[-3], ours[-1]) == (theirs[-3], theirs[-1])  # the same score and nodes


@pytest.mark.parametrize("model", ["forest", "extra-trees", "boosting"])
def test_the_benchmark_compares_ensembles_at_equal_settings(model):
    X, y = generated_table(300, 12)
    ours, theirs = (
        peers.make_model(name, 2, 2, "cpu", model) for name in ("gputree", "scikit-learn")
    )
    assert peers.node_count(ours.fit(X, y)) == pytest.approx(
        peers.node_count(theirs.fit(X, y)), 0.1
    )


def test_the_grid_prints_every_job_with_the_worst_first(capsys, tmp_path):
    chosen = ["--shapes", "100-rows", "--models", "tree", "--inputs", "numpy"]
    main(["grid", *chosen, "--peers", "scikit-learn", "--chart", str(tmp_path / "chart.png")])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:-1]]
    assert {row[3] for row in rows} == {"fit", "predict", "prune", "export", "save", "load"}
    assert [float(row[5]) for row in rows] == sorted(float(row[5]) for row in rows)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_a_peer_that_was_stopped_bounds_only_the_job_that_it_was_in():
    ours = [Timing("fit", 2.0), Timing("predict", 1.0), Timing("save", 1.0)]
    timings = {"gputree": ours, "scikit-learn": [Timing("fit", 3.0), None]}
    fit, predict = grid.results_of(Cell("sorted", "tree", "numpy"), timings, 10)
    assert (fit.scikit_learn, fit.was_stopped, fit.margin) == (1.5, False, 0.75)
    assert (predict.scikit_learn, predict.was_stopped) == (10, True)


def test_a_faulty_stage_fails_its_own_check_only(monkeypatch):
    summarize = CudaBackend.summarize_leaves
    monkeypatch.setattr(CudaBackend, "summarize_leaves", lambda *given: summarize(*given) + 1e-15)
    model, data = make_case("two classes", 50)
    assert check_stage("grow_subtrees", model, *data) == 1
    with pytest.raises(AssertionError, match="summarize_leaves, call 1 at 0"):
        check_stage("summarize_leaves", model, *data)


def test_the_gpu_check_passes_and_times_every_stage(monkeypatch, capsys):
    def run_here(command, **_options):  # new processes would compile the emulated kernels again
        with redirect_stdout(StringIO()) as output:
            gpu_check.main(command[3:])
        return subprocess.CompletedProcess(command, 0, output.getvalue(), "")

    if not HAS_GPU:
        monkeypatch.setattr(subprocess, "run", run_here)
        monkeypatch.setattr(gpu_check, "ThreadPoolExecutor", lambda _: nullcontext(builtins))
    checks = ["refine", "trees", "boosting", "classic"]
    sizes = ["--stage-rows", "20000", "--rows", "5100", "--timed-rows", "100", "--max-bins", "100"]
    sizes += ["--max-depth", "5", "--ensemble-rows", "200"]
    with pytest.raises(SystemExit, match="False"):
        gpu_check.main([*sizes, "--checks", *checks, "--cases", "two classes", "boosting", "C4.5"])
    output = capsys.readouterr().out
    for check in checks:
        assert re.search(rf"^{check} +same", output, re.M)
    for stage in {*STAGES, "predict"} - set(CATEGORY_STAGES):
        assert re.search(rf"^{stage} +\d+\.\d+", output, re.M)


def test_the_gpu_benchmark_scores_both_devices_alike(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "HELD_OUT", 100)
    gpu.main(["depth-8-numpy", "--scale", "0", "--budget", "0", "--only", "gputree", "cpu"])
    ours, on_cpu, copy = (line.split() for line in capsys.readouterr().out.splitlines()[2:])
    assert (ours[1], on_cpu[1], copy[2]) == ("gputree", "cpu", "copy")
    assert ours[-1] == on_cpu[-1] and 0.4 < float(ours[-1]) < 1


def test_a_check_that_fails_in_its_own_process_says_why():
    passed, message = gpu_check._run_alone(["--no-such-flag"], "trees", 100)
    assert not passed and "no-such-flag" in message
