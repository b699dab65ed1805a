"""The rows that a boosted fit trains on, holds out and scores."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from gputree import tables
from gputree.devices import array_module, to_host
from gputree.engine.draws import hashed
from gputree.engine.records import MAX_ROWS
from gputree.estimators.targets import check_weights

AUTO_ROWS = 10_000  # with more, early stopping is on by default; a scorer sees no more of them


class Rows(NamedTuple):
    """A fit's rows, on the host. Those of `X_val` follow those of X."""

    sources: list[Any]
    targets: np.ndarray
    weights: np.ndarray  # negative for a held-out row
    is_weighted: bool
    stops_early: bool


class Part(NamedTuple):
    """Rows as a scorer takes them."""

    rows: np.ndarray  # their numbers in the fit
    X: Any
    y: np.ndarray
    options: dict[str, np.ndarray]


def _drawn_evenly(
    rows: np.ndarray, classes: np.ndarray | None, count: int, seed: int
) -> np.ndarray:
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


def _held_out_rows(
    setting: Any, rows: np.ndarray, classes: np.ndarray | None, seed: int
) -> np.ndarray:
    count = int(setting) if isinstance(setting, Integral) else math.ceil(setting * len(rows))
    held = _drawn_evenly(rows, classes, count, seed) if count < len(rows) else rows[:0]
    if not len(held):
        raise ValueError(
            f"validation_fraction={setting!r} cannot hold out some of the {len(rows)} rows with "
            "weight and train on the rest. Lower it, or set early_stopping=False."
        )
    return held


def _rows_of(source: Any, rows: np.ndarray) -> Any:
    """In the user's own kind of table, on the host."""
    if isinstance(source, nw.DataFrame):
        return source[rows].to_native()
    return to_host(source[array_module(source).asarray(rows)])


def divide_rows(
    model: Any, source: Any, values: np.ndarray, given: np.ndarray | None, validation: tuple
) -> Rows:
    """`given` are the weights of X's rows, and `validation` the three last arguments of `fit`."""
    weights = np.ones(len(values)) if given is None else given.copy()
    rows, (X_val, y_val, weights_val) = np.flatnonzero(weights), validation
    is_given = any(part is not None for part in validation)
    stops_early = bool(model.early_stopping)
    if model.early_stopping == "auto":
        stops_early = is_given or len(rows) > AUTO_ROWS
    if not is_given:
        if stops_early and model.validation_fraction is not None:
            classes = values if hasattr(model, "classes_") else None
            held = _held_out_rows(model.validation_fraction, rows, classes, model._seed)
            weights[held] *= -1
        return Rows([source], values, weights, given is not None, stops_early)
    if X_val is None or y_val is None:
        raise ValueError("Validation data needs both X_val and y_val, but one was not provided.")
    if not stops_early:
        raise ValueError("X_val and y_val are passed to fit, but early_stopping is False.")
    held_out = tables.accept(X_val, model)
    n_held = held_out.shape[0]
    if len(values) + n_held > MAX_ROWS:
        raise ValueError(f"X and X_val together have more than {MAX_ROWS:,} rows.")
    try:
        own_values = model._held_out_targets(y_val, n_held)
        own = to_host(check_weights(1.0 if weights_val is None else weights_val, n_held))
    except ValueError as error:
        raise ValueError(f"In the validation data: {error}") from None
    values, weights = np.append(values, own_values), np.append(weights, -own)
    return Rows([source, held_out], values, weights, given is not None, stops_early)


def scored_parts(rows: Rows, classes: np.ndarray | None, seed: int) -> list[Part]:
    training, held_out = np.flatnonzero(rows.weights > 0), np.flatnonzero(rows.weights < 0)
    if len(training) > AUTO_ROWS:
        strata = None if classes is None else rows.targets
        training = _drawn_evenly(training, strata, AUTO_ROWS, seed)
    first_held = len(rows.weights) - rows.sources[-1].shape[0]
    parts = []
    for chosen, source, first in (
        (training, rows.sources[0], 0),
        (held_out, rows.sources[-1], first_held),
    ):
        y, weights = rows.targets[chosen], np.abs(rows.weights[chosen])
        options = {"sample_weight": weights} if (weights != 1).any() else {}
        if len(chosen):
            y = y if classes is None else classes[y.astype(np.intp)]
            parts.append(Part(chosen, _rows_of(source, chosen - first), y, options))
    return parts
