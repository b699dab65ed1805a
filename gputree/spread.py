"""Steps over a table's rows, written once for one machine and for a cluster.

On a cluster an array of rows is a `Spread`: each worker has a part. `each` and `kept` call a
function on every part, and on one machine they simply call it. Their first argument decides which:
it is the rows, or a tuple that starts with them.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gputree.engine.pieces import starts_of


class Blocks(NamedTuple):
    """The runs of a table's rows that one part holds, in the table's order."""

    borders: np.ndarray  # within the part
    firsts: np.ndarray  # each run's first row in the table

    def numbers_of(self, rows: Any) -> Any:
        """From the part's row numbers to the table's."""
        runs = np.searchsorted(self.borders, rows, side="right") - 1
        return rows + (self.firsts - self.borders[:-1])[runs]

    def among(self, rows: np.ndarray) -> "Blocks":
        """The same runs, in a list of some of the part's rows in their order."""
        return self._replace(borders=np.searchsorted(rows, self.borders.astype(rows.dtype)))


class Apiece(list):
    """An argument with its own value for each part."""


class Spread:
    """A value that stays on a cluster's workers."""

    crew: Any
    shape: tuple[int, ...]
    layout: dict[int, Blocks]  # for each of the crew's workers that has a part

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]


class BadRowError(ValueError):
    """A value that cannot be used. A cluster restates its row in the whole table's terms."""

    def __init__(self, what: str, row: int, requirement: str) -> None:
        super().__init__(what, row, requirement)

    def __str__(self) -> str:
        return "{} at row {}. {}".format(*self.args)


class WorkerLostError(RuntimeError):
    """A Dask worker died, or stopped answering, while a fit needed it."""


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask")


def refuse_dask(values: Any) -> None:
    if is_dask(values):
        raise TypeError(
            "This call would have to hold a Dask collection whole. Compute it, or a sample, first."
        )


def is_spread(rows: Any) -> bool:
    return isinstance(rows, Spread)


def _leader(first: Any) -> Any:
    return first[0] if isinstance(first, tuple) else first


def _call_here(function: Callable[..., Any], arguments: tuple) -> Any:
    return function(*[own[0] if type(own) is Apiece else own for own in arguments])


def each(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Every part's result."""
    if isinstance(rows := _leader(arguments[0]), Spread):
        return rows.crew.call(rows, function, arguments)
    return [_call_here(function, arguments)]


def summed(function: Callable[..., Any], *arguments: Any) -> Any:
    """The sum of every part's whole numbers."""
    return sum(each(function, *arguments))


def kept(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result, which stays with its rows. A cluster runs it with the next call of `each`."""
    if isinstance(rows := _leader(arguments[0]), Spread):
        return rows.crew.queue(rows, function, arguments)
    return _call_here(function, arguments)


def blocks_of(rows: Any) -> Apiece:
    if isinstance(rows, Spread):
        return Apiece(rows.layout.values())
    return Apiece([Blocks(np.array([0, len(rows)]), np.zeros(1, np.int64))])


def block_sums(amounts: np.ndarray, blocks: Blocks) -> np.ndarray:
    """Of one part's whole amounts."""
    return np.array([amounts[start:stop].sum() for start, stop in pairwise(blocks.borders)])


def sums_before(blocks: Apiece, amounts: list[np.ndarray]) -> Apiece:
    """From each part's `amounts[block]`, the sum over all earlier blocks of the table."""
    order = np.argsort(np.concatenate([own.firsts for own in blocks]))
    before = starts_of(np.concatenate(amounts)[order])[np.argsort(order)]
    return Apiece(np.split(before, np.cumsum([len(own) for own in amounts[:-1]], dtype=int)))


def stretches_of(blocks: Apiece, amounts: list[np.ndarray]) -> Apiece:
    """Lay the blocks' whole amounts along a line. A part's `stretches` say where its own lie.

    Row 0 has the end of every stretch. Row 1 has what to subtract from a point within it to get
    its place among the part's own amounts, which is infinite for another part's.
    """
    ends = [before + own for before, own in zip(sums_before(blocks, amounts), amounts, strict=True)]
    line, found = np.unique(np.concatenate(ends)), Apiece()
    for own_ends, own in zip(ends, amounts, strict=True):
        shifts = np.full(len(line), np.inf)
        shifts[np.searchsorted(line, own_ends[own > 0])] = (own_ends - np.cumsum(own))[own > 0]
        found.append(np.array([line, shifts], float))
    return found


def own_points(stretches: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Those of some positive points that fall to a part, in its own terms."""
    shifted = points - stretches[1, np.searchsorted(stretches[0], points)]
    return shifted[shifted > 0]


def rows_at(rows: Any, blocks: Apiece, ranks: np.ndarray) -> Any:
    """From some of the table's rows, ascending in each part, those with these ranks among all."""
    return kept(_own_rows, rows, stretches_of(blocks, each(block_sizes, rows, blocks)), ranks)


def block_sizes(rows: np.ndarray, blocks: Blocks) -> np.ndarray:
    return np.diff(blocks.among(rows).borders)


def _own_rows(rows: np.ndarray, stretches: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    return rows[own_points(stretches, ranks + 0.5).astype(np.intp)]
