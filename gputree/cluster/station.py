"""A fit's Dask actor on one worker: it keeps that worker's parts, and runs commands on them."""

import asyncio
import pickle
import threading
import traceback
import weakref
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import CancelledError, wait
from typing import Any, NamedTuple

from distributed import get_worker
from distributed.protocol import to_serialize

from gputree.jit import source_checksum
from gputree.spread import WorkerLostError
from gputree.workers import Workers, thread_count

THREADS = 0  # the key of a worker's `Workers`
_POLL_SECONDS = 0.5

_stations: weakref.WeakValueDictionary[str, "Station"] = weakref.WeakValueDictionary()
_running = threading.local()


class Address(NamedTuple):
    worker: str
    actor: str


class Command(NamedTuple):
    key: int  # under which its result is kept
    call: bytes | None  # a pickled function and its arguments, or None to drop that key


class Failure(NamedTuple):
    key: int
    error: Exception


def lost(worker: str) -> WorkerLostError:
    return WorkerLostError(
        f"The Dask worker at {worker} was lost, with its rows. If it ran out of memory, add "
        "workers or raise their memory limit. The model is as it was, and can be fitted again."
    )


async def ask(rpc: Callable[[str], Any], address: Address, method: str, *arguments: Any) -> Any:
    """Call an actor's method. Dask's own proxy would wait for good on a worker that has died."""
    try:
        reply = await rpc(address.worker).actor_execute(
            function=method, actor=address.actor, args=list(map(to_serialize, arguments))
        )
    except (OSError, KeyError):
        raise lost(address.worker) from None
    if reply["status"] != "OK":
        raise reply["exception"]
    return reply["result"]


def results_of(requests: Iterable[Awaitable], loop: Any, check: Callable[[], None]) -> list[Any]:
    """Wait for requests on another thread's event loop, with a `check` now and then."""

    async def gather() -> list[Any]:
        return await asyncio.gather(*requests)

    future = asyncio.run_coroutine_threadsafe(gather(), loop.asyncio_loop)
    try:
        while wait([future], _POLL_SECONDS).not_done:
            check()
        return future.result()
    finally:
        future.cancel()


def here() -> "Station":
    """The station whose command is running."""
    return _running.station()


def part_of(key: int) -> Any:
    return here().parts.get(key)


def run_task(actor: str, call: bytes, *inputs: Any) -> Any:
    """A Dask task, for a command that needs partitions."""
    return _stations[actor].run(call, *inputs)


class Station:
    def __init__(self, checksum: int, n_jobs: int | None) -> None:
        worker = get_worker()
        actor = str(worker.get_current_task())
        if checksum != source_checksum():
            raise RuntimeError(
                f"The Dask worker at {worker.address} has another version of gputree, and might "
                "give another model. Install the same one everywhere, and restart the workers."
            )
        self.threads = Workers(thread_count(n_jobs, worker.state.nthreads))
        self.memory_limit: int | None = worker.memory_manager.memory_limit
        self._data = worker.data
        self.folder: str = worker.local_directory
        self.parts: dict[int, Any] = {THREADS: self.threads}
        self.outbox: dict[str, Any] = {}
        self._actor, self._loop, self._rpc, self._is_closed = actor, worker.loop, worker.rpc, False
        _stations[actor] = self

    def managed_bytes(self) -> int:
        """What Dask has in memory, and could spill."""
        return int(self._data.fast.total_weight) if hasattr(self._data, "fast") else 0

    def run(self, call: bytes, *inputs: Any) -> Any:
        self._check_open()
        _running.station = weakref.ref(self)
        function, arguments = pickle.loads(call)
        return function(*inputs, *arguments)

    def execute(self, message: bytes) -> bytes:
        """Run commands in turn. The answer is what they leave under the asked key, or a failure."""
        (commands, asked), failure = pickle.loads(message), None
        for key, call in commands:
            try:
                if call is None:
                    self.parts.pop(key, None)
                elif failure is None:
                    self.parts[key] = self.run(call)
            except Exception as error:
                if not isinstance(error, ValueError | TypeError):
                    error.add_note(f"On a worker:\n{traceback.format_exc()}")
                failure = Failure(key, error.with_traceback(None))
                self.threads.stop[0][0] = self._is_closed  # the fit may go on without its GPU
        return pickle.dumps(failure or self.parts.pop(asked, None), pickle.HIGHEST_PROTOCOL)

    def fetch(self, peers: list[Address]) -> list[Any]:
        """What each of them, this one included, has left for it."""
        others = [
            ask(self._rpc, peer, "collect", self._actor)
            for peer in peers
            if peer.actor != self._actor
        ]
        return [self.outbox.pop(self._actor), *results_of(others, self._loop, self._check_open)]

    async def collect(self, actor: str) -> Any:
        """This runs on the event loop, so it answers while the actor's thread is busy."""
        return self.outbox.pop(actor)

    async def close(self) -> None:
        self._is_closed, self.threads.stop[0][0] = True, 1
        self.parts.clear()
        self.outbox.clear()

    def _check_open(self) -> None:
        if self._is_closed:
            raise CancelledError
