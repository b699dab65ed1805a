"""A progress bar for long fits, which only a person gets to see."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY_SECONDS = 2.0


def is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # absent, a logger's stand-in, or closed
        return False


def _is_watched() -> bool:
    return is_terminal() or type(sys.stderr).__module__.startswith("ipykernel")


@contextmanager
def progress(total: int, unit: str, verbose: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that any thread calls with the number of steps that it has finished."""
    if verbose < 0 or not (verbose or _is_watched()):
        yield lambda _steps: None
        return
    from tqdm import tqdm

    class Bar(tqdm):
        # Its own monitor thread and its lock for processes would outlive the fit, and upset forks.
        monitor_interval = 0

    Bar.set_lock(threading.RLock())
    delay = 0.0 if verbose else DELAY_SECONDS
    with Bar(desc="gputree", total=total, unit=unit, delay=delay, leave=bool(verbose)) as bar:

        def advance(steps: int) -> None:
            with Bar.get_lock():
                bar.update(steps)

        yield advance
