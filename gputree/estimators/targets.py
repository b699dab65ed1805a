"""What a fit learns: its targets or classes, and their weights."""

import warnings
from operator import itemgetter, methodcaller
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from gputree.devices import array_module, move, to_host
from gputree.engine.records import Array, Entries
from gputree.spread import each, is_spread, kept, summed
from gputree.sums import totals_by
from gputree.tables.distinct import is_absent, number_objects, number_values
from gputree.tables.vectors import (
    as_finite,
    check_total,
    outputs_of,
    refuse_first,
    refuse_missing_times,
)
from gputree.tree import Tree


class Targets(NamedTuple):
    """What a fit learns. A class seen only in weightless rows is left out, to have no effect."""

    values: Array  # [row], or on the host [row, output]: raw targets or class numbers
    weights: Array | None
    classes: list[np.ndarray]  # [output]; empty in regression
    has_weight: list[np.ndarray]  # [output][class]
    class_weights: list[np.ndarray]  # [output][class]; empty if there are none
    numbers: Array = None  # as `values`, but counted among all of `classes`

    @property
    def n_outputs(self) -> int:
        return self.values.shape[1] if self.values.ndim == 2 else 1

    @property
    def n_classes(self) -> list[int]:
        return [int(np.count_nonzero(marks)) for marks in self.has_weight]

    def among_all_classes(self, tree: Tree) -> Tree:
        is_whole = all(marks.all() for marks in self.has_weight)
        return tree if is_whole else tree.with_classes(self.has_weight)

    def weighty_rows(self) -> Any:
        """Whether each row has weight, on the host. None if all do."""
        return kept(_has_weight, self.weights) if _has_zeros(self.weights) else None


def _has_zeros(weights: Array | None) -> bool:
    return weights is not None and not all(each(methodcaller("all"), weights))


def _has_weight(weights: Array) -> np.ndarray:
    return to_host(weights > 0)


def _joined(outputs: list[Array]) -> Array:
    return outputs[0] if len(outputs) == 1 else np.stack(outputs, axis=1)


def check_values(y: Any, weights: Array | None, n_rows: int) -> Targets:
    outputs = [kept(as_finite, own, "y") for own in outputs_of(y, n_rows)]
    return Targets(_joined(outputs), weights, [], [], [])


def check_one_output(y: Any, targets: Targets) -> None:
    if targets.n_outputs > 1:
        raise ValueError(f"y should be a 1d array, but it has {targets.n_outputs} outputs.")
    if len(getattr(y, "shape", ())) == 2:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=6)


def refuse_negative(values: np.ndarray) -> None:
    for column in values.T:
        requirement = "Some value(s) of y are negative, which Poisson regression does not allow."
        refuse_first(column < 0, column, "y", requirement)


def refuse_not_positive(targets: Targets) -> None:
    """For the rows of one part."""
    has_weight = targets.weighty_rows()
    for column in to_host(targets.values).reshape(-1, targets.n_outputs).T:
        is_bad = column <= 0 if has_weight is None else (column <= 0) & has_weight
        refuse_first(is_bad, column, "y", "The gamma loss requires strictly positive y.")


def check_counts(targets: Targets) -> None:
    """Poisson's criterion needs a positive mean in every output."""
    if not np.any(each(_has_counts, targets), axis=0).all():
        raise ValueError("The sum of y is not positive, as Poisson regression needs it to be.")


def _has_counts(targets: Targets) -> np.ndarray:
    values = to_host(targets.values).reshape(-1, targets.n_outputs)
    refuse_negative(values)
    if targets.weights is not None:
        values = values[to_host(targets.weights) > 0]
    return values.any(axis=0)


def number_labels(y: Any, n_rows: int) -> tuple[list[np.ndarray], list[Array]]:
    """Each output's sorted classes, and its rows' class numbers."""
    numbered = [_number_output(labels) for labels in outputs_of(y, n_rows)]
    return [classes for classes, _ in numbered], [numbers for _, numbers in numbered]


def number_among(known: list[np.ndarray], y: Any, n_rows: int) -> np.ndarray:
    """`[row, output]` on the host. A class that training did not see is -1."""
    classes, numbers = number_labels(y, n_rows)
    targets = np.zeros((n_rows, len(classes)))
    for output, own in enumerate(known[: len(classes)]):
        targets[:, output] = looked_up(to_host(numbers[output]), places_among(own, classes[output]))
    return targets


def places_among(known: np.ndarray, classes: np.ndarray) -> np.ndarray:
    places = {label: place for place, label in enumerate(known.tolist())}
    found = np.array([places.get(label, -1) for label in classes.tolist()])
    if found.max() < 0:
        raise ValueError(f"y has none of the model's classes, which are {known}.")
    return found


def looked_up(numbers: Array, by_class: np.ndarray) -> Array:
    return array_module(numbers).asarray(by_class)[numbers.astype(np.int64)]


def check_labels(
    y: Any, weights: Array | None, n_rows: int, class_weight: Any, by_weight: bool = False
) -> Targets:
    """Balancing evens out the classes' rows or, `by_weight`, their weights."""
    classes, numbers = number_labels(y, n_rows)
    has_weight = [np.ones(len(own), bool) for own in classes]
    factors = (
        []
        if class_weight is None
        else _class_weights(class_weight, classes, numbers, weights, by_weight)
    )
    weights, among_all = weigh_classes(factors, numbers, weights), _joined(numbers)
    if _has_zeros(weights):
        for output, own in enumerate(numbers):
            has_weight[output] = summed(_class_sizes, own, weights, len(classes[output])) > 0
            numbers[output] = kept(looked_up, own, np.cumsum(has_weight[output]) - 1)
    return Targets(_joined(numbers), weights, classes, has_weight, factors, among_all)


def _number_output(labels: Array) -> tuple[np.ndarray, Array]:
    if is_spread(labels):
        numbered = kept(_number_output, labels)
        found = each(itemgetter(0), numbered)
        if len({own.dtype.kind in "OUST" for own in found}) > 1:
            raise ValueError("Unknown label type: only some partitions of y hold text.")
        classes = np.unique(np.concatenate(found))
        return classes, kept(_among_more_classes, numbered, classes)
    kind = labels.dtype.kind
    if kind in "OT":
        return _number_texts(labels)
    refuse_missing_times(labels, "y")
    if kind == "f":
        as_finite(labels, "y")
        requirement = "Unknown label type: continuous. For such targets use a regressor."
        refuse_first(labels != array_module(labels).floor(labels), labels, "y", requirement)
    return number_values(labels, are_whole=kind in "biuf")


def _among_more_classes(numbered: tuple[np.ndarray, Array], classes: np.ndarray) -> Array:
    own, numbers = numbered
    return numbers if len(own) == len(classes) else looked_up(numbers, classes.searchsorted(own))


def _number_texts(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct, numbers = number_objects(labels)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y must hold one label per row ({error}).") from None
    refuse_first(is_absent(distinct)[numbers], labels, "y", "Every row needs a label.")
    if not all(isinstance(label, str) for label in distinct):
        kinds = ", ".join(sorted({type(label).__name__ for label in distinct}))
        raise ValueError(
            f"Unknown label type: y holds Python objects ({kinds}). Convert it to strings or to a "
            "numeric dtype."
        )
    order = distinct.argsort()
    return distinct[order].astype(labels.dtype), order.argsort()[numbers]


def _class_sizes(numbers: Array, weights: Array | None, n_classes: int) -> np.ndarray:
    """The rows of each class that have weight."""
    xp = array_module(numbers)
    counted = numbers if weights is None else numbers[move(weights > 0, xp)]
    return to_host(xp.bincount(counted.astype(np.int64), minlength=n_classes))


def balancing(totals: np.ndarray) -> np.ndarray:
    """The factors that give equal shares of the same whole to the classes that have any."""
    return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))


def _class_weights(
    class_weight: Any,
    classes: list[np.ndarray],
    numbers: list[Array],
    weights: Array | None,
    by_weight: bool,
) -> list[np.ndarray]:
    settings = class_weight if isinstance(class_weight, list) else [class_weight] * len(classes)
    if len(settings) != len(classes) or (isinstance(class_weight, dict) and len(classes) > 1):
        raise ValueError(
            "For several outputs class_weight is a list of dicts, and the number of elements in "
            f"class_weight should match number of outputs. There are {len(classes)}."
        )
    found = []
    for setting, own_classes, own in zip(settings, classes, numbers, strict=True):
        if setting == "balanced":
            if by_weight and weights is not None:
                factors = balancing(totals_by(weights, own, len(own_classes)))
            else:
                factors = balancing(summed(_class_sizes, own, weights, len(own_classes)))
        else:
            factors = compute_sample_weight(setting, own_classes)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative. Got {setting!r}.")
        found.append(factors)
    return found


def weigh_classes(factors: list[np.ndarray], numbers: list[Array], weights: Array | None) -> Array:
    if not factors:
        return weights
    for own_factors, own in zip(factors, numbers, strict=True):
        weights = kept(weighed, own, own_factors, weights)
    return check_total(weights, "The product of class_weight and sample_weight")


def weighed(numbers: Array, factors: np.ndarray, weights: Array | None) -> Array:
    found = looked_up(numbers, factors.astype(float))
    return found if weights is None else move(weights, array_module(numbers)) * found


def make_entries(targets: Targets, rows: np.ndarray | None, xp: ModuleType) -> Entries:
    """New arrays of the module `xp`, for `rows` or all that have weight. A fit reorders them."""
    values = move(targets.values, xp) if targets.n_outputs == 1 else xp.zeros(len(targets.values))
    weights = xp.ones(1) if targets.weights is None else move(targets.weights, xp)
    if rows is None and targets.weights is None:
        chosen, values = xp.arange(len(values), dtype=np.int32), values.astype(np.float64)
    else:
        chosen = xp.flatnonzero(weights) if rows is None else xp.asarray(rows)
        weights = weights if targets.weights is None else weights[chosen]
        chosen, values = chosen.astype(np.int32), values[chosen].astype(np.float64, copy=False)
    values += 0.0  # -0.0 becomes 0.0, whose bits do not depend on who finds the minimum
    return Entries(chosen, values, weights)
