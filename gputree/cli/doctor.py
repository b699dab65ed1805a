"""`gputree doctor`."""

import argparse
import platform
from importlib.metadata import version

from gputree.devices import cuda_problem
from gputree.estimators.trees import DecisionTreeClassifier
from gputree.generated import generated_table
from gputree.training import AUTO_CELLS_PER_THREAD
from gputree.workers import usable_cores

_ROWS = 20_000


def run(_options: argparse.Namespace) -> None:
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("gputree", "numba", "numpy", "scikit-learn")
    )
    print(f"Python {platform.python_version()}, {versions}\nCPU: {usable_cores()} threads")
    if problem := cuda_problem():
        print(f"GPU: none that can be used. {problem}\nFits will run on the CPU.")
        return
    print(f"GPU: found. Fitting {_ROWS:,} rows on both devices...", flush=True)
    X, y = generated_table(_ROWS, 12)
    cpu, gpu = (
        DecisionTreeClassifier(max_depth=6, device=own).fit(X, y).tree_ for own in ("cpu", "cuda")
    )
    if [own.tobytes() for own in cpu.nodes] != [own.tobytes() for own in gpu.nodes]:
        raise RuntimeError(
            "The GPU's tree differs from the CPU's. Use --device cpu, and report this."
        )
    cells = AUTO_CELLS_PER_THREAD * usable_cores()
    print(f"The trees are the same. Fits of {cells:,} cells or more will run on the GPU.")
