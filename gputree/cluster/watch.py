"""Telling a slow cluster from one that will never answer."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import distributed

from gputree.cluster.station import lost, results_of
from gputree.spread import WorkerLostError

PATIENCE_SECONDS = 45
_POLL_SECONDS = 1


class Watch:
    def __init__(self, client: Any) -> None:
        self._client, self._since = client, dict[Any, tuple[Any, float]]()
        self.needed: list[str] = []  # the workers that hold rows
        # If one of these is lost, Dask shuffles again, and X may no longer match y.
        self.shufflers: set[str] = set()

    def _has_lasted(self, what: Any, state: Any) -> bool:
        """Whether `what` has been in one state, other than False, for too long."""
        if self._since.get(what, (None,))[0] != state:
            self._since[what] = state, time.monotonic()
        return bool(state) and time.monotonic() - self._since[what][1] > PATIENCE_SECONDS

    def ask(self, method: str, **arguments: Any) -> Any:
        """Call the scheduler. The client's own methods would wait for it for good."""
        if self._client.status == "running":
            with suppress(OSError):  # a timeout is one
                call = getattr(self._client.scheduler, method)
                return self._client.sync(call, callback_timeout=PATIENCE_SECONDS, **arguments)
        raise WorkerLostError("The connection to Dask's scheduler was lost.")

    def check(self, needs_tasks: bool = False) -> None:
        workers = self.ask("identity", n_workers=-1)["workers"]
        if self._has_lasted("no workers", not workers):
            raise WorkerLostError("The Dask cluster has no workers.")
        for address in self.shufflers.union(self.needed):
            if address not in workers:
                raise lost(address)
        for address, worker in workers.items():
            is_needed = address in self.needed or needs_tasks
            if self._has_lasted((address, "heard"), is_needed and worker["last_seen"]):
                raise lost(address)
            if self._has_lasted((address, "paused"), needs_tasks and worker["status"] == "paused"):
                raise MemoryError(
                    f"The Dask worker at {address} stays paused for lack of memory. Use smaller "
                    "partitions, add workers or raise their memory limit."
                )

    def wait(self, futures: list[Any]) -> None:
        while True:
            try:
                distributed.wait(futures, _POLL_SECONDS)
                break
            except TimeoutError:
                self._raise_any(futures)
                self.check(needs_tasks=True)
            except distributed.client.CancelledError as error:
                self.check()
                raise RuntimeError(
                    "Dask cannot compute a part of the table. Check that X.compute() works."
                ) from error
        self._raise_any(futures)
        if self.shufflers:
            self.check()

    def _raise_any(self, futures: Iterable[Any]) -> None:
        for future in futures:
            if future.status == "error":
                self.check()  # a lost worker is the likelier cause
                raise future.exception()

    def results(self, futures: list[Any], at_once: int) -> Iterator[Any]:
        """They are fetched a few at a time, so that the caller can refuse too much."""
        self.wait(futures)
        for first in range(0, len(futures), at_once):
            fetching = self._client.gather(futures[first : first + at_once], asynchronous=True)
            yield from results_of([fetching], self._client.loop, self.check)[0]
