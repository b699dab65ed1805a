"""Boosting's seam: all that its rounds ask of a device."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gputree.engine.boost.records import MISSING, Grown, Interactions, Rules, Sample


class Booster(Protocol):
    """It is made from the training table, and perhaps a held-out one whose rows follow.

    A fit calls `quantize`, then `start`, and then the others in any order.
    """

    def quantize(self, rows: np.ndarray, n_categories: np.ndarray, n_bins: int) -> np.ndarray:
        """Give every value a code, from a sample of `rows`. Returns the `padded_edges`."""

    def start(
        self, rules: Rules, limits: Interactions, features: np.ndarray, sample: Sample
    ) -> None:
        """`sample` holds arrays of its own device, which later calls read and change."""

    def grow_round(self, seed: int) -> list[Grown]:
        """Grow a tree for each label, and add it to `raws`. Under PINBALL, only fill `leaves`."""

    def normalize(self) -> None:
        """Bring `norms` up to date."""

    def sum_losses(self, factor: float, limit: float) -> tuple[int, int, int]:
        """The largest loss's `magnitude_bits`, the training rows' sum and the held-out rows'.

        Each term is a weighted loss times `factor`, as an integer within `limit`.
        """


class Share(Booster, Protocol):
    """One worker's rows of a boosted fit. The cluster keeps the books, and adds up histograms."""

    def encode(self, edges: np.ndarray) -> None:
        """In place of `quantize`."""

    def find_slopes(self, label: int, units: tuple[float, float]) -> Sequence[int]:
        """Returns the `magnitude_bits` of the largest gradient and hessian."""

    def plant(self, seed: int) -> None:
        """Put the rows that a tree draws into node 0."""

    def split(self, nodes: np.ndarray, cuts: np.ndarray, numbers: np.ndarray) -> None:
        """Send the rows of some of a tree's nodes to their children."""

    def count(self, numbers: np.ndarray) -> np.ndarray:
        """Those nodes' histograms, on the host."""

    def reach_leaves(self, tree: Grown, label: int, seed: int) -> None:
        """End a tree, as `grow_round` would."""


def padded_edges(edges: np.ndarray, n_categories: np.ndarray) -> np.ndarray:
    """However few the bins, missing values have the last code, and each category its own."""
    padded = np.full((len(edges), MISSING - 1), np.inf)
    padded[:, : edges.shape[1]] = edges
    padded[n_categories > 0] = np.arange(MISSING - 1)
    return padded


def refuse_overflow(*sizes: float) -> None:
    if not all(map(math.isfinite, sizes)):
        raise ValueError(
            "Boosting diverged: its numbers overflowed. Lower learning_rate, or scale y down."
        )
