"""Reading runs of a finished tree's entries, which on a cluster stay with the workers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gputree.engine.records import Entries, Rules
from gputree.workers import Workers


class Held(NamedTuple):
    """Entries on a host, in the order of their leaves."""

    rules: Rules
    entries: Entries
    X: Any  # only its categories are read
    workers: Workers

    def read(
        self, function: Callable[..., Any], starts: np.ndarray, stops: np.ndarray, *by_span: Any
    ) -> list[tuple[Any, Any]]:
        """For each holder of entries: which of the spans it was asked about, and its result."""
        return [(slice(None), function(self, starts, stops, *by_span))]


def merged(found: list[tuple[Any, np.ndarray]], merge: np.ufunc, blank: np.ndarray) -> np.ndarray:
    """The holders' results for each span, merged into `blank`."""
    for spans, own in found:
        blank[spans] = merge(blank[spans], own)
    return blank
