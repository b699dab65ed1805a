"""Each loss with its derivatives, and their integers."""

import math

import numpy as np

from gputree.engine.arithmetic import (
    LAST_INTEGER,
    at,
    bits_of,
    exp,
    from_bits,
    log,
    product,
    unit_of,
    wide,
)
from gputree.engine.boost.records import (
    GAMMA,
    LOGISTIC,
    PINBALL,
    POISSON,
    SQUARED,
    Rules,
    Sample,
    Scale,
)
from gputree.engine.draws import hashed_share
from gputree.jit import inlined

SLOPE_STEPS = 2.0**29  # in a unit, which is over half of the largest slope
LOW_HALF = 0xFFFFFFFF
# These two are scikit-learn's, and count in rows of the mean weight.
MIN_HESSIAN = 1e-3
CATEGORY_ROWS = 10.0
# On a logarithmic scale, a Newton step for a rare class or a large count can be thousands long, and
# the overshoot feeds on itself.

LONGEST_STEP = 30.0
_LEAST_UNIT, _LEAST_HESSIAN_UNIT = 2.0**-900, 2.0**-40
_BITS_OF_INFINITY = 0x7FF << 52


@inlined
def _derivatives(loss: int, rules: Rules, sample: Sample, label: int, row: int) -> tuple:
    target, raw = sample.targets[row], sample.raws[at(label), row]
    if loss == SQUARED:
        return raw - target, 1.0
    if loss == PINBALL:
        # If ties pulled one way, targets that are mostly their own minimum would give no split.
        pull = -rules.quantile if target > raw else 1.0 - rules.quantile
        return (0.0 if target == raw else pull), 1.0
    if loss == POISSON:
        mean = exp(raw)
        return mean - target, mean
    if loss == GAMMA:
        ratio = product(target, exp(-raw))
        return 1.0 - ratio, ratio
    if loss == LOGISTIC:
        share = 1.0 / (1.0 + exp(-raw))
        return share - target, product(share, 1.0 - share)
    share = exp(raw - sample.norms[row])
    return share - (1.0 if target == label else 0.0), product(share, 1.0 - share)


@inlined
def weighted_loss(loss: int, rules: Rules, sample: Sample, row: int) -> float:
    """Without the terms that no prediction can change, as in scikit-learn."""
    target, raw = sample.targets[row], sample.raws[0, row]
    if loss == SQUARED:
        own = product(0.5 * (raw - target), raw - target)
    elif loss == PINBALL:
        own = product(target - raw, rules.quantile if target >= raw else rules.quantile - 1.0)
    elif loss == POISSON:
        own = exp(raw) - product(target, raw)
    elif loss == GAMMA:
        own = raw + product(target, exp(-raw))
    elif loss == LOGISTIC:
        own = (raw if raw > 0.0 else 0.0) - product(target, raw) + log(1.0 + exp(-abs(raw)))
    else:
        own = sample.norms[row] - sample.raws[at(int(target)), row]
    weight = abs(sample.weights[row])
    return product(own, weight) if weight > 0.0 else 0.0


@inlined
def magnitude_bits(value: float) -> int:
    """An integer that rises with the size of `value`. A NaN counts as infinite."""
    return min(bits_of(value) & LAST_INTEGER, _BITS_OF_INFINITY)


@inlined
def bounded(value: float, limit: float) -> float:
    """While a unit is still a guess, numbers may not fit their integers."""
    value = value if value < limit else limit
    return value if value > -limit else -limit


@inlined
def slopes_of(
    loss: int, rules: Rules, sample: Sample, label: int, row: int, factors: tuple
) -> tuple[int, int, int]:
    """A row's slopes, and the `magnitude_bits` of its gradient and its hessian."""
    gradient, hessian = _derivatives(loss, rules, sample, label, row)
    weight = sample.weights[row]
    gradient = product(gradient, weight) if weight > 0.0 else 0.0
    hessian = product(hessian, weight) if weight > 0.0 else 0.0
    steps = product(gradient, factors[0])
    rounded = np.int32(bounded(steps + math.copysign(0.5, steps), 2.0 * SLOPE_STEPS))
    # Never zero, so that every side of a cut has a value.
    curvature = max(
        1, wide(np.int32(bounded(product(hessian, factors[1]) + 0.5, 2.0 * SLOPE_STEPS)))
    )
    return wide(rounded) << 32 | curvature, magnitude_bits(gradient), magnitude_bits(hessian)


@inlined
def unit_for(bits: int) -> float:
    """The unit of numbers whose largest has these `magnitude_bits`. It may be infinite."""
    return unit_of(max(from_bits(bits), _LEAST_UNIT))


@inlined
def units_for(rules: Rules, gradient_bits: int, hessian_bits: int) -> tuple[float, float]:
    return unit_for(gradient_bits), max(
        unit_for(hessian_bits), _LEAST_HESSIAN_UNIT * rules.row_hessian
    )


@inlined
def scale_of(rules: Rules, gradient_unit: float, hessian_unit: float) -> Scale:
    steps = SLOPE_STEPS / hessian_unit
    row, ratio = steps * rules.row_hessian, gradient_unit / hessian_unit
    reach = math.inf if rules.loss <= PINBALL else LONGEST_STEP / ratio
    return Scale(
        rules.l2 * steps, MIN_HESSIAN * row, CATEGORY_ROWS * row, reach, ratio * rules.learning_rate
    )


@inlined
def is_drawn(rules: Rules, sample: Sample, seed: int, row: int) -> bool:
    """Whether a row counts in the trees of the round with this seed."""
    is_kept = rules.subsample == 1.0 or hashed_share(seed, sample.numbers[row]) < rules.subsample
    return is_kept and sample.weights[row] > 0.0


@inlined
def sum_terms(
    loss: int, rules: Rules, sample: Sample, rows: tuple, factor: float, limit: float
) -> tuple:
    """Over `range(*rows)`: the largest loss's bits, and the training and held-out rows' sums."""
    largest = everywhere = held_out = 0
    for row in range(*rows):
        own = weighted_loss(loss, rules, sample, row)
        term = int(bounded(product(own, factor), limit))
        largest, everywhere = max(largest, magnitude_bits(own)), everywhere + term
        held_out += term if sample.weights[row] < 0.0 else 0
    return largest, everywhere - held_out, held_out


@inlined
def write_norms(sample: Sample, start: int, stop: int, sums: np.ndarray) -> None:
    """Label by label, so that a CPU takes several rows at once. `sums` has room for the rows."""
    norms = sample.norms[start:stop]
    for row in range(len(norms)):
        norms[row], sums[row] = -math.inf, 0.0
    for label in range(len(sample.raws)):
        raws = sample.raws[label, start:stop]
        for row in range(len(norms)):
            norms[row] = raws[row] if raws[row] > norms[row] else norms[row]
    for label in range(len(sample.raws)):
        raws = sample.raws[label, start:stop]
        for row in range(len(norms)):
            sums[row] += exp(raws[row] - norms[row])
    for row in range(len(norms)):
        norms[row] += log(sums[row])
