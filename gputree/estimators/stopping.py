"""Early stopping: each round's scores, and whether they have stopped rising."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from gputree.boosting.rounds import Rounds
from gputree.engine.boost.records import POISSON
from gputree.estimators.validation import Part


class Stopping:
    """`scores` are those of the training rows, and those of the held-out ones."""

    def __init__(self, model: Any, loss: int, scores: list[list[float]], parts: list[Part]) -> None:
        self.scores, self._model, self._parts = scores, model, parts
        self._scorer = check_scoring(model, model.scoring) if parts else None
        self._is_in_units = not parts and loss <= POISSON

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
        if len(scores) <= patience:
            return False
        if self._is_in_units and scores[0] in (0, -math.inf):  # squares vanish or overflow
            return False
        # Tiny targets have tiny losses, which no round could lower by an absolute tolerance.
        tolerance = self._model.tol * (min(1.0, abs(scores[0])) if self._is_in_units else 1.0)
        return not any(score > scores[-1 - patience] + tolerance for score in scores[-patience:])
