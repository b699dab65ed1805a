"""The emulator must catch the faults that it is trusted to catch."""

import numpy as np
import pytest

from gputree.kernels.launch import Kernel
from gputree.kernels.memory import Buffer
from gputree.kernels.runtime import cuda
from tests.conftest import needs_emulator
from tests.emulator.scheduler import KernelFault

pytestmark = needs_emulator


@Kernel
def _reverse(with_barrier, out):
    cells = cuda.shared.array(64, np.int64)
    thread = cuda.threadIdx.x
    cells[thread] = thread
    cuda.shfl_sync(0xFFFFFFFF, 0, 0)  # holds a warp together, but not the block
    if with_barrier:
        cuda.syncthreads()
    out[thread] = cells[63 - thread]


@Kernel
def _faulty(fault, out):
    cells = cuda.shared.array(1, np.int64)
    if fault == 0:
        out[0] = cells[0]
    if fault == 1 and cuda.threadIdx.x < 40:
        cuda.syncthreads()
    if fault == 2 and cuda.threadIdx.x < 40:
        cuda.ballot_sync(0xFFFFFFFF, True)
    if fault == 3:
        out[cuda.threadIdx.x + 1] = 0


@pytest.mark.parametrize("with_barrier", [0, 1])
def test_a_missing_barrier_gives_a_wrong_result(with_barrier):
    out = Buffer(64, np.int64)
    _reverse.launch(1, 64, with_barrier, out)
    assert (out.get().tolist() == list(range(63, -1, -1))) == with_barrier


def test_new_memory_holds_garbage():
    out = Buffer(64, np.int64)
    _faulty.launch(1, 64, 0, out)
    assert out.get().all()


@pytest.mark.parametrize(("fault", "error"), [(1, KernelFault), (2, KernelFault), (3, IndexError)])
def test_divergent_threads_and_stray_writes_are_caught(fault, error):
    with pytest.raises(error):
        _faulty.launch(1, 64, fault, Buffer(64, np.int64))


def test_host_arrays_and_empty_launches_are_refused(cupy):
    with pytest.raises(TypeError, match="ndarray"):
        _faulty.launch(1, 64, 0, np.zeros(64, np.int64))
    with pytest.raises(KernelFault, match="0 blocks"):
        _faulty.launch(0, 64, 0, Buffer(64, np.int64))
    with pytest.raises(KernelFault, match="empty"):
        _faulty.launch(1, 64, 0, Buffer(0, np.int64))
    with pytest.raises(TypeError, match="host array"):
        cupy.zeros(3)[np.arange(3)]
