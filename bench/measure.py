"""Timing, peak memory, and running a job in a process of its own."""

import multiprocessing
import re
import statistics
import time
from pathlib import Path

_STATUS = Path("/proc/self/status")


def median_seconds(call, repeats=5, budget=10.0):
    """The median of `repeats` calls, or of as many as start within `budget` seconds."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def alternating_medians(*calls, rounds=5):
    """Each call's median time. They take turns, so that a machine's slow spells hit them alike."""
    times = [[median_seconds(call, 1) for call in calls] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", _STATUS.read_text())[1])


def with_peak_memory(call):
    """The call's result, and the most host memory that it added (on Linux; elsewhere NaN)."""
    if not _STATUS.exists():
        return call(), float("nan")
    Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    before = status_bytes("VmRSS")
    result = call()
    return result, status_bytes("VmHWM") - before


def _answer(connection, function, arguments):
    connection.send(function(*arguments))


def in_new_process(function, *arguments, timeout=None):
    """`function(*arguments)`, or None if its process fails or runs out of time."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_answer, args=(theirs, function, arguments))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(timeout) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()
