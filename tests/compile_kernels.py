"""Replays recorded launches through the real numba-cuda, with only the driver replaced.

    python -m tests.compile_kernels FOLDER 75 90

Typing, compiling, linking and caching are the real ones. It reads FOLDER/launches, and
writes to FOLDER/report each kernel's PTX and what `ptxas -v` says of it.
"""

import importlib
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from cuda.pathfinder import find_nvidia_binary_utility

from tests.emulator import arrays, driver


def replace_driver(capability):
    from numba.cuda import api
    from numba.cuda.cudadrv import devices, runtime

    context = mock.MagicMock(device=mock.Mock(compute_capability=capability, id=0))
    devices._runtime.get_or_create_context = lambda _number: context
    devices._runtime.ensure_context = mock.MagicMock()
    api.current_context = lambda: context
    runtime.runtime.get_version = lambda: (13, 0)


def assemble(ptx, architecture):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "kernel.ptx").write_text(ptx)
        command = [find_nvidia_binary_utility("ptxas"), "-v", f"-arch={architecture}", "kernel.ptx"]
        return subprocess.run(
            command, cwd=folder, check=True, capture_output=True, text=True
        ).stderr


def main(folder, *capabilities):
    sys.modules["cupy"] = arrays.cupy
    from gputree.kernels import launch
    from gputree.kernels.memory import Buffer

    replace_driver(divmod(int(capabilities[0]), 10))
    launch.driver = mock.Mock(cuLaunchKernel=lambda *_: (0,))
    report = {capability: [] for capability in capabilities}
    for (module, name, _), shapes in pickle.loads(Path(folder, "launches").read_bytes()).items():
        kernel, words = getattr(importlib.import_module(module), name), []
        arguments = driver.map_arrays(lambda a: Buffer(*a), shapes, driver.ArrayShape)
        kernel.launch(1, launch.WARP, *arguments)
        launch.flatten(arguments, [], words)
        compiled = list(kernel.dispatcher.overloads.values())[-1]
        for capability, found in report.items():
            ptx = compiled.inspect_asm(divmod(int(capability), 10))
            architecture = ptx.partition(".target ")[2].split()[0]
            found.append(
                {
                    "kernel": f"{module.removeprefix('gputree.kernels.')}.{name}",
                    "architecture": architecture,
                    "n_parameters": len(words),
                    "ptx": ptx,
                    "ptxas": assemble(ptx, architecture),
                }
            )
    Path(folder, "report").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
