"""Early stopping: the rows that are held out, their scores, and when those have stopped rising."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.metrics import check_scoring

from gputree.boosting.rounds import Rounds
from gputree.devices import array_module, to_host
from gputree.engine.boost.records import PINBALL, SQUARED
from gputree.engine.draws import hashed

AUTO_ROWS = 10_000  # with more, early stopping is on by default; a scorer sees no more of them


class Part(NamedTuple):
    """Rows as a scorer takes them."""

    rows: np.ndarray  # their numbers in the fit
    X: Any
    y: np.ndarray
    options: dict[str, np.ndarray]


def drawn_evenly(rows: np.ndarray, classes: np.ndarray | None, count: int, seed: int) -> np.ndarray:
    """`count` of the rows, ascending, with each class in proportion. Each keeps a row back."""
    keys = hashed(np.full(len(rows), seed), np.arange(len(rows)))
    if classes is not None:
        keys = classes[rows].astype(np.uint64) << np.uint64(48) | keys >> np.uint64(16)
    # A key's last bits make way for its index, since sorting is far quicker than an argsort.
    mask = np.uint64((1 << len(rows).bit_length()) - 1)
    order = (np.sort(keys & ~mask | np.arange(len(rows), dtype=np.uint64)) & mask).astype(np.intp)
    if classes is not None:
        order = order[np.diff(classes[rows[order]], prepend=-1) == 0]
    count = min(count, len(order))
    return rows[np.sort(order[(2 * np.arange(count) + 1) * len(order) // (2 * count or 1)])]


def held_out_rows(
    setting: Any, rows: np.ndarray, classes: np.ndarray | None, seed: int
) -> np.ndarray:
    count = int(setting) if isinstance(setting, Integral) else math.ceil(setting * len(rows))
    held = drawn_evenly(rows, classes, count, seed) if count < len(rows) else rows[:0]
    if not len(held):
        raise ValueError(
            f"validation_fraction={setting!r} cannot hold out some of the {len(rows)} rows with "
            "weight and train on the rest. Lower it, or set early_stopping=False."
        )
    return held


def rows_of(source: Any, rows: np.ndarray) -> Any:
    """In the user's own kind of table, on the host."""
    if isinstance(source, nw.DataFrame):
        return source[rows].to_native()
    return to_host(source[array_module(source).asarray(rows)])


class Stopping:
    """`scores` are those of the training rows, and those of the held-out ones."""

    def __init__(self, model: Any, loss: int, scores: list[list[float]], parts: list[Part]) -> None:
        self.scores, self._model, self._parts = scores, model, parts
        self._scorer = check_scoring(model, model.scoring) if parts else None
        self._is_in_units = not parts and loss in (SQUARED, PINBALL)

    def record(self, rounds: Rounds, interim: Callable[[Any, np.ndarray], Any]) -> None:
        """`interim(X, raws)` is the model so far, which knows its raw predictions for X."""
        if self._scorer is None:
            factor = 2.0 if self._model.loss == "absolute_error" else 1.0
            found = [-factor * mean for mean in rounds.mean_losses()]
        else:
            found = [
                self._scorer(interim(X, rounds.raws_of(rows)), X, y, **options)
                for rows, X, y, options in self._parts
            ]
        for own, score in zip(self.scores, found, strict=False):
            own.append(float(score))

    def is_due(self) -> bool:
        scores, patience = self.scores[1] or self.scores[0], int(self._model.n_iter_no_change)
        if len(scores) <= patience or scores[-1 - patience] == -math.inf:
            return False
        # Tiny targets have tiny losses, which no round could lower by an absolute tolerance.
        tolerance = self._model.tol * (min(1.0, -scores[0]) if self._is_in_units else 1.0)
        return not any(score > scores[-1 - patience] + tolerance for score in scores[-patience:])
