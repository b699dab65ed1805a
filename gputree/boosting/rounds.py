"""A boosted fit in progress."""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gputree.backend import Place
from gputree.booster.seam import Booster, refuse_overflow
from gputree.boosting.assemble import assemble
from gputree.boosting.quantiles import refit_leaves
from gputree.boosting.sampling import rows_for_edges
from gputree.cpu.boost.backend import CpuBooster
from gputree.devices import move, to_host
from gputree.engine.boost.losses import unit_for
from gputree.engine.boost.records import (
    FEATURE,
    PINBALL,
    SOFTMAX,
    Grown,
    Interactions,
    Rules,
    Sample,
)
from gputree.engine.draws import hashed
from gputree.engine.fixed_point import weight_scale
from gputree.engine.routing import Ensemble
from gputree.spread import Blocks, blocks_of, is_spread, kept, summed
from gputree.sums import totals_by, whole_weights


class Task(NamedTuple):
    """On the host or spread over a cluster, except for tables that the user passed on a GPU."""

    rules: Rules
    limits: Interactions
    tables: list[Any]  # the training table, and perhaps a held-out one
    targets: np.ndarray
    weights: np.ndarray  # negative for a held-out row
    raws: np.ndarray  # [label, row] or [label, 1]: the predictions to start from
    n_labels: int
    n_categories: np.ndarray  # [feature]; 0 for one that thresholds cut
    directions: np.ndarray
    n_bins: int
    seed: int


class Rounds:
    def __init__(self, task: Task, place: Place) -> None:
        self._task, self._place, xp, rules = task, place, place.xp, task.rules
        self._booster, self._n_rows = _booster_for(task, place), summed(len, task.targets)
        sampled = rows_for_edges(task.weights, bool(rules.weighted), task.n_bins)
        self._edges = self._booster.quantize(sampled, task.n_categories, task.n_bins)
        self._features = features = np.empty(len(self._edges), FEATURE)
        features["is_categorical"], features["direction"] = task.n_categories > 0, task.directions
        n_bins = np.count_nonzero(self._edges < np.inf, axis=1) + 1
        features["n_codes"] = np.where(task.n_categories, task.n_categories, n_bins)
        by_row = task.targets, task.weights, task.raws, blocks_of(task.targets)
        self._sample = kept(_make_sample, *by_row, rules, xp)
        self._whole_weights = None
        if rules.loss == PINBALL and rules.weighted:
            self._whole_weights = kept(move, whole_weights(kept(np.maximum, task.weights, 0)), xp)
        self._booster.start(rules, task.limits, features, self._sample)
        self._normalize()
        self._trees: list[Grown] = []
        self._loss_unit = 1.0
        self._totals = np.abs(totals_by(task.weights, kept(np.signbit, task.weights), 2)).tolist()

    def _normalize(self) -> None:
        if self._task.rules.loss == SOFTMAX:
            self._booster.normalize()

    def add(self, number: int) -> None:
        """Grow round `number`."""
        rules, seed = self._task.rules, hashed(self._task.seed, np.array([number])).view(np.int64)
        trees = self._booster.grow_round(seed.item())
        if rules.loss == PINBALL:
            own = self._features, self._sample, self._whole_weights, trees[0]
            with np.errstate(all="ignore"):  # `take_trees` reports an overflow
                refit_leaves(rules, *own, self._place.workers)
        self._trees += trees
        self._normalize()

    def take_trees(self) -> Ensemble:
        """Those grown since the last call."""
        trees, self._trees = self._trees, []
        ensemble = assemble(trees, self._features, self._edges, self._task.n_labels)
        amounts = ensemble.routes["threshold"][ensemble.routes["feature"] < 0]
        refuse_overflow(np.abs(amounts).max(initial=0.0))
        return ensemble

    def raws_of(self, rows: np.ndarray) -> np.ndarray:
        """`[row, label]`, on the host."""
        return to_host(self._sample.raws[:, self._place.xp.asarray(rows)]).T

    def mean_losses(self) -> list[float]:
        """Of the training rows, and of the held-out ones if there are any."""
        scale = weight_scale(self._n_rows)
        while True:  # the last unit is nearly always right
            largest, *sums = self._booster.sum_losses(scale / self._loss_unit, 2 * scale)
            unit = float(unit_for(largest))
            if unit in (self._loss_unit, math.inf):
                pairs = zip(sums, self._totals, strict=True)
                means = [own / scale / total for own, total in pairs if total]
                return [mean * unit if unit < math.inf else unit for mean in means]
            self._loss_unit = unit


def _make_sample(
    targets: np.ndarray,
    weights: np.ndarray,
    raws: np.ndarray,
    blocks: Blocks,
    rules: Rules,
    xp: ModuleType,
) -> Sample:
    n_rows = len(targets)
    # The rows of a held-out table lie past the last block, and are never drawn.
    rows = np.minimum(np.arange(n_rows if rules.subsample < 1 else 1), blocks.borders[-1] - 1)
    sample = Sample(
        xp.asarray(targets),
        xp.asarray(weights),
        xp.empty((len(raws), n_rows), np.float64),
        xp.zeros(n_rows if rules.loss == SOFTMAX else 1),
        xp.zeros(n_rows if rules.loss == PINBALL else 1, np.int32),
        xp.asarray(blocks.numbers_of(rows).astype(np.int32)),
    )
    sample.raws[:] = xp.asarray(raws)
    return sample


def _booster_for(task: Task, place: Place) -> Booster:
    if is_spread(place.X):
        from gputree.cluster.booster import ClusterBooster

        return ClusterBooster(task.tables, task.n_labels, place)
    if place.xp is np:
        return CpuBooster([place.X, *map(to_host, task.tables[1:])], place.workers)
    from gputree.kernels.boost.backend import CudaBooster

    return CudaBooster(task.tables)
