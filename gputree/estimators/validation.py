"""The rows that a boosted fit trains on, holds out and scores."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from gputree import tables
from gputree.boosting.holding_out import drawn_evenly
from gputree.devices import array_module, to_host
from gputree.engine.records import MAX_ROWS, Array
from gputree.spread import each, kept, summed
from gputree.tables.vectors import check_weights

AUTO_ROWS = 10_000  # with more, early stopping is on by default; a scorer sees no more of them


class Rows(NamedTuple):
    """A fit's rows, on the host or on a cluster. Those of `X_val` follow those of X."""

    sources: list[Any]
    targets: np.ndarray
    weights: np.ndarray  # negative for a held-out row
    is_weighted: bool
    stops_early: bool
    holds_out: bool


class Part(NamedTuple):
    """Rows as a scorer takes them."""

    rows: np.ndarray  # their numbers in the fit
    X: Any
    y: np.ndarray
    options: dict[str, np.ndarray]


def _holding_out(model: Any, values: Array, weights: Array, n_weighty: int) -> Array:
    """The weights, negative in the rows that `validation_fraction` holds out."""
    setting, n_classes = model.validation_fraction, len(getattr(model, "classes_", ()))
    count = int(setting) if isinstance(setting, Integral) else math.ceil(setting * n_weighty)
    classes = values if n_classes else None
    is_held = drawn_evenly(
        weights, classes, n_classes or 1, count * (count < n_weighty), model._seed
    )
    if not any(each(np.any, is_held)):
        raise ValueError(
            f"validation_fraction={setting!r} cannot hold out some of the {n_weighty} rows with "
            "weight and train on the rest. Lower it, or set early_stopping=False."
        )
    return kept(_negated, weights, is_held)


def _negated(weights: np.ndarray, is_held: np.ndarray) -> np.ndarray:
    return np.where(is_held, -weights, weights)


def followed_by(rows: np.ndarray, others: np.ndarray | None) -> np.ndarray:
    """Along the last axis. A worker may have no held-out rows."""
    return rows if others is None else np.append(rows, others, axis=-1)


def _rows_of(source: Any, rows: np.ndarray) -> Any:
    """In the user's own kind of table, on the host."""
    if isinstance(source, nw.DataFrame):
        return source[rows].to_native()
    return to_host(source[array_module(source).asarray(rows)])


def divide_rows(
    model: Any, source: Any, values: np.ndarray, given: np.ndarray | None, validation: tuple
) -> Rows:
    """`given` are the weights of X's rows, and `validation` the three last arguments of `fit`."""
    weights = kept(np.ones_like, values) if given is None else given
    n_weighty, (X_val, y_val, weights_val) = summed(np.count_nonzero, weights), validation
    is_given = any(part is not None for part in validation)
    stops_early = bool(model.early_stopping)
    if model.early_stopping == "auto":
        stops_early = is_given or n_weighty > AUTO_ROWS
    if not is_given:
        if holds_out := stops_early and model.validation_fraction is not None:
            weights = _holding_out(model, values, weights, n_weighty)
        return Rows([source], values, weights, given is not None, stops_early, holds_out)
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
        own = kept(np.ones_like, own_values) if weights_val is None else weights_val
        own = kept(np.negative, to_host(check_weights(own, n_held)))
    except ValueError as error:
        raise ValueError(f"In the validation data: {error}") from None
    values, weights = kept(followed_by, values, own_values), kept(followed_by, weights, own)
    return Rows([source, held_out], values, weights, given is not None, stops_early, True)


def scored_parts(rows: Rows, classes: np.ndarray | None, seed: int) -> list[Part]:
    training, held_out = np.flatnonzero(rows.weights > 0), np.flatnonzero(rows.weights < 0)
    if len(training) > AUTO_ROWS:
        strata, n_strata = (None, 1) if classes is None else (rows.targets, len(classes))
        training = np.flatnonzero(drawn_evenly(rows.weights, strata, n_strata, AUTO_ROWS, seed))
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
