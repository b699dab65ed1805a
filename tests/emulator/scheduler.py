"""Runs a grid: a greenlet per thread, in a seeded and shuffled order, so missing barriers show."""

import ctypes
import random

import numpy as np
from greenlet import getcurrent, greenlet

WARP = 32
BARRIER, SHUFFLE, SHUFFLE_XOR, SHUFFLE_UP, BALLOT = range(5)
THREAD, BLOCK, BLOCK_SIZE, DYNAMIC_BYTES = range(4)

registers = np.zeros(4, np.int64)  # of the running thread
shared_memory = np.zeros(1 << 20, np.uint8)
shared_used = 0
dynamic_memory = np.zeros(256 << 10, np.uint8)  # the shared memory whose size a launch gives
shuffler = random.Random(0)


class KernelFault(AssertionError):
    """The kernel would hang or misbehave on a GPU."""


def allocate_shared(size):
    """The address of one declaration's shared memory."""
    global shared_used
    start, shared_used = shared_used, shared_used + -(-size // 16) * 16
    assert shared_used <= len(shared_memory)
    return shared_memory.ctypes.data + start


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
def wait_for_others(operation, value, operand):
    return getcurrent().parent.switch((operation, value, operand))


def _answers(requests):
    """What each lane of a warp gets from a warp operation."""
    operations, values, operands = zip(*requests, strict=True)
    if len(set(operations)) > 1:
        raise KernelFault("the lanes of a warp are at different warp operations")
    if operations[0] == BALLOT:
        return [sum(value << lane for lane, value in enumerate(values))] * WARP
    if operations[0] == SHUFFLE_XOR:
        return [values[lane ^ mask] for lane, mask in enumerate(operands)]
    if operations[0] == SHUFFLE_UP:
        return [values[lane - up if lane >= up else lane] for lane, up in enumerate(operands)]
    return [values[source] for source in operands]


# Unwinding a greenlet through compiled frames is not safe, so those of a failed block are kept.
_abandoned = []


def _run_block(function, arguments, n_threads):
    shared_memory[:shared_used] = dynamic_memory[: registers[DYNAMIC_BYTES]] = shuffler.randrange(
        1, 256
    )
    threads = [greenlet(function) for _ in range(n_threads)]
    ready = [(thread, arguments) for thread in shuffler.sample(range(n_threads), n_threads)]
    at_barrier, in_warps = [], [{} for _ in range(0, n_threads, WARP)]
    try:
        while ready:
            thread, message = ready.pop()
            registers[THREAD] = thread
            request = threads[thread].switch(*message)
            if request is None:
                continue
            if request[0] == BARRIER:
                at_barrier.append((thread, (0,)))
                if len(at_barrier) == n_threads:
                    shuffler.shuffle(at_barrier)
                    ready, at_barrier = at_barrier, []
                continue
            lanes = in_warps[thread // WARP]
            lanes[thread] = request
            if len(lanes) == WARP:  # this warp runs ahead of the others, as far as it can
                members = sorted(lanes)
                answers = dict(zip(members, _answers([lanes[m] for m in members]), strict=True))
                ready += [(member, (answers[member],)) for member in lanes]
                lanes.clear()
        if at_barrier or any(in_warps):
            raise KernelFault("some threads wait at a barrier or warp operation that others skip")
    except BaseException:
        _abandoned.append(threads)
        raise


def run_grid(function, arguments, n_blocks, n_threads, dynamic_bytes):
    if not (0 < n_blocks < 2**31 and 0 < n_threads <= 1024):
        raise KernelFault(f"invalid launch of {n_blocks} blocks of {n_threads} threads")
    registers[BLOCK_SIZE], registers[DYNAMIC_BYTES] = n_threads, dynamic_bytes
    for block in shuffler.sample(range(n_blocks), n_blocks):
        registers[BLOCK] = block
        _run_block(function, arguments, n_threads)
