"""Cuts that the limits on a leaf's rows or weight, and `monotonic_cst`, forbid."""

from gputree.engine.arithmetic import product, unit_of
from gputree.engine.criteria import Pair
from gputree.engine.fixed_point import TARGET_STEPS, half_span, is_scaled, raw_target
from gputree.engine.records import Record, Rules
from gputree.jit import extension, inlined

_WEIGHT_TOLERANCE = 1e-9  # a weight equal to the limit passes, though its terms were rounded


@inlined
def is_legal(rules: Rules, node: Record, left_size: int) -> bool:
    return min(left_size, node.size - left_size) >= rules.min_leaf


@inlined
def is_heavy_enough(rules: Rules, frame: Record, left_weight: int, weight: int) -> bool:
    if rules.extras.min_weight == 0.0:
        return True
    least = rules.extras.min_weight
    if is_scaled(rules):
        least = least / unit_of(frame.heaviest) * rules.weight_scale
    return min(left_weight, weight - left_weight) >= least * (1.0 - _WEIGHT_TOLERANCE)


@extension
def is_monotonic(rules: Rules, feature: int) -> bool:
    return rules.extras.features[feature].direction != 0


@extension
def is_constrained(rules: Rules, feature: int) -> bool:
    return rules.extras.min_weight != 0.0 or is_monotonic(rules, feature)


@inlined
def means_of(rules: Rules, frame: Record, cut: Pair) -> tuple[float, float]:
    left = raw_target(rules, frame, cut.left_sum / cut.left_weight)
    right = raw_target(rules, frame, (cut.total - cut.left_sum) / (cut.weight - cut.left_weight))
    return left, right


@inlined
def keeps_order(rules: Rules, node: Record, feature: int, left: float, right: float) -> bool:
    """Whether children that predict `left` and `right` obey a monotonic feature."""
    slack = product(half_span(node), 4.0 / TARGET_STEPS)
    low, high = (left, right) if rules.extras.features[feature].direction > 0 else (right, left)
    return node.floor - slack <= low <= high <= node.ceiling + slack


@inlined
def middle_of(floor: float, ceiling: float, left: float, right: float) -> float:
    return min(max(product(left, 0.5) + product(right, 0.5), floor), ceiling)


@inlined
def child_bounds(
    direction: int, branch: int, floor: float, ceiling: float, middle: float
) -> tuple[float, float]:
    rise = direction if branch else -direction
    return (middle if rise > 0 else floor), (middle if rise < 0 else ceiling)


@extension
def bound_child(rules: Rules, node: Record, feature: int, middle: float, child: Record) -> None:
    direction = rules.extras.features[feature].direction
    child.floor, child.ceiling = child_bounds(
        direction, child.branch, node.floor, node.ceiling, middle
    )
