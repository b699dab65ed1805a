"""Slopes and losses of a run of rows. Each loss has a loop of its own, so that it is vectorized."""

import math

from gputree.cpu.boost.team import Room, Team, meet
from gputree.engine.arithmetic import at, wide
from gputree.engine.boost import records
from gputree.engine.boost.losses import (
    SLOPE_STEPS,
    slopes_of,
    sum_terms,
    units_for,
    write_norms,
)
from gputree.engine.boost.records import Rules, Sample
from gputree.engine.records import Array
from gputree.jit import compiled, inlined


@inlined
def _fill(loss: int, rules: Rules, sample: Sample, label: int, room: Room, slopes: Array) -> tuple:
    factors = SLOPE_STEPS / room.units[0], SLOPE_STEPS / room.units[1]
    steepest = sharpest = 0
    for row in range(at(room.own_rows[0]), at(room.own_rows[1])):
        slopes[row], gradient, hessian = slopes_of(loss, rules, sample, label, row, factors)
        steepest, sharpest = max(steepest, gradient), max(sharpest, hessian)
    return steepest, sharpest


@inlined
def fill_for_loss(rules: Rules, sample: Sample, label: int, room: Room, slopes: Array) -> tuple:
    if rules.loss == records.SQUARED:
        return _fill(wide(records.SQUARED), rules, sample, label, room, slopes)
    if rules.loss == records.PINBALL:
        return _fill(wide(records.PINBALL), rules, sample, label, room, slopes)
    if rules.loss == records.POISSON:
        return _fill(wide(records.POISSON), rules, sample, label, room, slopes)
    if rules.loss == records.GAMMA:
        return _fill(wide(records.GAMMA), rules, sample, label, room, slopes)
    if rules.loss == records.LOGISTIC:
        return _fill(wide(records.LOGISTIC), rules, sample, label, room, slopes)
    return _fill(wide(records.SOFTMAX), rules, sample, label, room, slopes)


@inlined
def fill_slopes(rules: Rules, sample: Sample, label: int, team: Team, room: Room) -> bool:
    """`room.units` are a guess, which is nearly always right. False if there is no tree to grow."""
    while True:
        own = team.largest[room.member]
        own[0], own[1] = fill_for_loss(rules, sample, label, room, team.slopes)
        if not meet(team):
            return False
        steepest = sharpest = 0
        for member in range(team.size):
            steepest = max(steepest, team.largest[member, 0])
            sharpest = max(sharpest, team.largest[member, 1])
        units = units_for(rules, steepest, sharpest)
        if units == (room.units[0], room.units[1]):
            return True
        room.units[0], room.units[1] = units
        if max(units) == math.inf or not meet(team):
            return False


@compiled
def sum_losses(rules: Rules, sample: Sample, span: tuple, factor: float, limit: float) -> tuple:
    """See `Booster.sum_losses`."""
    rows = at(span[0]), at(span[1])
    if rules.loss == records.SQUARED:
        return sum_terms(wide(records.SQUARED), rules, sample, rows, factor, limit)
    if rules.loss == records.LOGISTIC:
        return sum_terms(wide(records.LOGISTIC), rules, sample, rows, factor, limit)
    return sum_terms(rules.loss, rules, sample, rows, factor, limit)


@compiled
def normalize(sample: Sample, start: int, stop: int, sums: Array) -> None:
    for block in range(start, stop, len(sums)):
        write_norms(sample, block, min(block + len(sums), stop), sums)
