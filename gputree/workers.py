"""Threads that live for one call, so that forking and calling from threads stay safe."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from itertools import pairwise

import joblib
import numba
import numpy as np

_WAIT_SECONDS = 0.1  # on Windows, Ctrl-C does not end a wait
_LEAVING_SECONDS = 0.7


@functools.cache
def usable_cores() -> int:
    # joblib knows a container's quota, and sets NUMBA_NUM_THREADS in its worker processes.
    return min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)


def thread_count(n_jobs: int | None, n_cores: int = 0) -> int:
    wanted = int(n_jobs or -1)
    return wanted if wanted > 0 else max(1, (n_cores or usable_cores()) + 1 + wanted)


class Workers:
    def __init__(self, n_threads: int, outer: "Workers | None" = None) -> None:
        """With `outer`, these are the workers of one of its long tasks, and stop when it does."""
        self.n_threads, self._is_inner = n_threads, outer is not None
        # Set for good once a run is given up.
        self.stop: tuple[np.ndarray] = outer.stop if outer else (np.zeros(1, np.int64),)
        self._pool: ThreadPoolExecutor | None = None
        self._helpers: list[Future] = []  # of the latest run

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._pool:
            # A thread that is compiling cannot be stopped, and is left to finish by itself.
            self._pool.shutdown(wait=not wait(self._helpers, _LEAVING_SECONDS).not_done)

    def run(
        self, task: Callable[[slice], object], spans: Iterable[slice], are_long: bool = False
    ) -> None:
        """Call `task` on every span. The calling thread works too, and sees Ctrl-C between tasks.

        If the tasks `are_long` it only waits, and they must watch `stop`.
        """
        queue, are_long = deque(spans), are_long and not self._is_inner
        failures: list[Exception] = []

        def drain() -> None:
            try:
                while not self.stop[0][0] and (span := _next(queue)) is not None:
                    task(span)
            except Exception as failure:
                failures.append(failure)
                self.stop[0][0] = 1

        helpers = self._helpers = []
        try:
            for _ in range(min(self.n_threads, len(queue)) - (not are_long)):
                self._pool = self._pool or ThreadPoolExecutor(self.n_threads, "gputree")
                helpers.append(self._pool.submit(drain))
            if not are_long:
                drain()
            while helpers and wait(helpers, _WAIT_SECONDS).not_done:
                pass
        except BaseException:
            self.stop[0][0] = 1
            raise
        for helper in helpers:
            helper.result()
        if self.stop[0][0]:
            failures.sort(key=lambda failure: isinstance(failure, CancelledError))
            try:
                raise failures[0] if failures else CancelledError()
            finally:  # or their tracebacks would hold this frame, and the tasks' arrays, in a cycle
                failures.clear()

    def check(self) -> None:
        """For a long task's Python to call now and then."""
        if self.stop[0][0]:
            raise CancelledError

    def call[Result](self, task: Callable[[], Result], is_long: bool) -> Result:
        """`run` a single task."""
        results: list[Result] = []
        self.run(lambda _: results.append(task()), [slice(0)], is_long)
        return results[0]

    def start_all(self) -> None:
        """Call this before tasks that wait for each other: a pool starts threads as it likes."""
        if self.n_threads > 1:
            self._pool = self._pool or ThreadPoolExecutor(self.n_threads, "gputree")
            everyone = threading.Barrier(self.n_threads + 1)
            try:
                started = [self._pool.submit(everyone.wait) for _ in range(self.n_threads)]
                everyone.wait()
                wait(started)
            finally:
                everyone.abort()


def _next(queue: deque[slice]) -> slice | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


def spans_of(count: int, length: int) -> list[slice]:
    length = max(1, length)
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def spans_by(labels: np.ndarray) -> list[slice]:
    """The runs of equal labels, which must be ascending."""
    if labels[0] == labels[-1]:
        return [slice(0, len(labels))]
    borders = (np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist()
    return [slice(*pair) for pair in pairwise([0, *borders, len(labels)])]
