"""The workers of one fit, as its client commands them."""

import asyncio
import contextlib
import itertools
import pickle
import uuid
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from distributed.actor import ProxyRPC

from gputree.cluster.station import (
    THREADS,
    Address,
    Command,
    Failure,
    Station,
    ask,
    part_of,
    results_of,
    run_task,
)
from gputree.cluster.watch import Watch
from gputree.engine.records import MAX_ROWS
from gputree.jit import source_checksum
from gputree.spread import Apiece, BadRowError, Blocks, Spread

_CLOSING_SECONDS = 2


class Parts(Spread):
    """In a command's arguments, each worker finds its own part in its place."""

    def __init__(
        self, crew: "Crew", key: int, layout: dict[int, Blocks], shape: tuple[int, ...]
    ) -> None:
        self.crew, self.key, self.layout, self.shape = crew, key, layout, shape

    def __reduce__(self) -> tuple:
        return part_of, (self.key,)

    def __del__(self) -> None:
        if self.key != THREADS:
            self.crew.dropped.append(self.key)


def _pickled(function: Callable[..., Any], arguments: Any) -> bytes:
    return pickle.dumps((function, tuple(arguments)), pickle.HIGHEST_PROTOCOL)


class Crew:
    def __init__(self, client: Any, n_jobs: int | None) -> None:
        self.client, self.watch, self._n_jobs = client, Watch(client), n_jobs
        self.addresses: list[Address] = []
        self.dropped: deque[int] = deque()
        self._keys = itertools.count(THREADS + 1)
        self._queued: dict[int, list[Command]] = defaultdict(list)
        self._layouts: dict[int, dict[int, Blocks]] = {}  # of the queued commands
        self._futures: list[Any] = []

    @property
    def threads(self) -> Any:
        """Each worker's `Workers`."""
        return Parts(self, THREADS, {}, ())

    def hold(self, futures: list[Any]) -> list[Any]:
        """They are released with the crew, even if a traceback still refers to them."""
        self._futures += futures
        return futures

    def hire(self, workers: list[str]) -> None:
        self.watch.needed = workers
        self.addresses = [Address(worker, f"gputree-{uuid.uuid4().hex}") for worker in workers]
        settings = source_checksum(), self._n_jobs
        stations = [
            self.client.submit(Station, *settings, actor=True, key=actor, workers=[worker])
            for worker, actor in self.addresses
        ]
        self.watch.wait(self.hold(stations))

    def close(self) -> None:
        """Releasing an actor would free its memory too, but not stop the command that it runs."""
        with contextlib.suppress(TimeoutError):
            if self.client.status == "running":
                self.client.sync(self._close_stations, callback_timeout=_CLOSING_SECONDS)
        for future in self._futures:
            future.release()

    async def _close_stations(self) -> None:
        requests = (ask(self._rpc, address, "close") for address in self.addresses)
        await asyncio.gather(*requests, return_exceptions=True)

    def _rpc(self, worker: str) -> Any:
        """A client may be unable to reach the workers of another machine, except through Dask."""
        is_direct = self.client.direct_to_workers
        if is_direct is None:
            is_direct = worker.startswith("inproc") or urlsplit(worker).hostname == "127.0.0.1"
        return self.client.rpc(worker) if is_direct else ProxyRPC(self.client.scheduler, worker)

    def queue(self, rows: Spread, function: Callable[..., Any], arguments: tuple) -> Parts:
        while self.dropped:
            dropped = Command(self.dropped.popleft(), None)
            for worker in range(len(self.addresses)):
                self._queued[worker].append(dropped)
        key, call = next(self._keys), None
        differ = any(type(argument) is Apiece for argument in arguments)
        for turn, worker in enumerate(rows.layout):
            if differ or call is None:
                call = _pickled(
                    function, (own[turn] if type(own) is Apiece else own for own in arguments)
                )
            self._queued[worker].append(Command(key, call))
        self._layouts[key] = rows.layout
        return Parts(self, key, rows.layout, rows.shape)

    def call(self, rows: Spread, function: Callable[..., Any], arguments: tuple) -> list[Any]:
        answers = self.flush(self.queue(rows, function, arguments).key)
        return [answers[worker] for worker in rows.layout]

    def flush(self, asked: int | None = None) -> dict[int, Any]:
        """Run the queued commands, in one round trip."""
        queued, layouts = self._queued, self._layouts
        self._queued, self._layouts = defaultdict(list), {}
        requests = [
            ask(self._rpc, self.addresses[worker], "execute", pickle.dumps((commands, asked)))
            for worker, commands in queued.items()
        ]
        replies = results_of(requests, self.client.loop, self.watch.check)
        answers = dict(zip(queued, map(pickle.loads, replies), strict=True))
        failures = []
        for worker, answer in answers.items():
            if isinstance(answer, Failure):
                key, error = answer
                row = MAX_ROWS  # a bad value may be the cause of other workers' errors
                if isinstance(error, BadRowError):
                    what, row, requirement = error.args
                    row = int(layouts[key][worker].numbers_of(row))
                    error = BadRowError(what, row, requirement)
                failures.append((key, row, worker, error))
        if failures:
            raise min(failures)[-1]
        return answers

    def submit(
        self, worker: int, function: Callable[..., Any], inputs: list[tuple], *arguments: Any
    ) -> list[Any]:
        """A task for each of `inputs`, which precede the arguments. Dask brings their futures."""
        address, name = self.addresses[worker], f"gputree{function.__name__}-{uuid.uuid4().hex}"
        task = partial(run_task, address.actor, _pickled(function, arguments))
        keys = [f"{name}-{number}" for number in range(len(inputs))]
        return self.hold(
            self.client.map(task, *zip(*inputs, strict=True), key=keys, workers=[address.worker])
        )
