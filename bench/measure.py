"""Timing, peak memory, and running a job in a process of its own."""

import contextlib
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


def _serve(connection):
    while True:
        generator, arguments = connection.recv()
        for item in generator(*arguments):
            connection.send([item])
        connection.send([])


class Resident:
    """A process that runs one generator after another, and so imports and compiles only once."""

    _process = None

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        if self._process:
            self._process.kill()
            self._process.join()
            self._process = None

    def stream(self, generator, *arguments, timeout=None):
        """The generator's items. If one takes over `timeout` seconds, None ends them."""
        if not self._process:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,))
            self._process.start()
            theirs.close()
        self._connection.send((generator, arguments))
        while self._connection.poll(timeout):
            if not (items := self._connection.recv()):
                return
            yield from items
        self.__exit__()
        yield None


def _once(function, *arguments):
    yield function(*arguments)


def in_new_process(function, *arguments, timeout=None):
    """`function(*arguments)`, or None if its process fails or runs out of time."""
    with Resident() as process, contextlib.suppress(EOFError):
        return next(process.stream(_once, function, *arguments, timeout=timeout))
