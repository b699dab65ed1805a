"""The subset of some rules that describes the classes in the fewest bits: the bits that state the
rules, and those that point out the rows which they get wrong.

Rules are switched in and out while that saves bits, the large savings first. A round works
out every rule's saving, and then looks again only at those that were large enough.
"""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import LN2, at, log
from gputree.engine.classic.trials import pair_disorder
from gputree.engine.lists import is_stopped
from gputree.engine.records import NONE, Array
from gputree.jit import compiled, inlined

_LEAST_SAVING = 1e-6
_STEP = 0.6
_MOST_ROUNDS = 8


class Candidates(NamedTuple):
    starts: Array  # [rule], and one more: where the rows that it covers lie
    rows: Array
    classes: Array  # [rule]
    bits: Array
    votes: Array  # multiples of a power of two, whose sums are exact
    labels: Array  # [row]
    weights: Array
    discount: float  # on the rules' bits, since features overlap and many rules say the same


class _Ballot(NamedTuple):
    """For one class's rules, or for rules that vote if `label` is NONE."""

    label: int
    votes: Array  # [row, class]
    doubts: Array  # [row]: the error that counts for it while no rule fires
    cases: float
    stop: tuple


def choose_for_class(candidates: Candidates, label: int, stop: tuple) -> np.ndarray:
    """Mark the rules that best tell one class from the rest."""
    weights, is_own = candidates.weights, candidates.labels == label
    ballot = _Ballot(label, np.zeros((len(weights), 1)), is_own * weights, weights.sum(), stop)
    return _best_of_two_starts(candidates, ballot, np.flatnonzero(candidates.classes == label))


def choose_voters(candidates: Candidates, n_classes: int, stop: tuple) -> np.ndarray:
    """Mark the rules that best tell all classes apart by their votes."""
    weights = candidates.weights
    ballot = _Ballot(NONE, np.zeros((len(weights), n_classes)), weights, weights.sum(), stop)
    return _best_of_two_starts(candidates, ballot, np.arange(len(candidates.classes)))


def _best_of_two_starts(candidates: Candidates, ballot: _Ballot, rules: np.ndarray) -> np.ndarray:
    """From no rules, and from all."""
    chosen, bits = np.zeros((2, len(candidates.classes)), bool), []
    for start, is_chosen in enumerate(chosen):
        ballot.votes[:] = 0
        own = rules, start, np.empty(len(is_chosen)), is_chosen
        bits.append(_descend(candidates, ballot, ballot.doubts.sum(), *own))
    return chosen[np.argmin(bits)]


@inlined
def _exception_bits(ballot: _Ballot, state: tuple) -> float:
    """Past half, more errors would take fewer bits, so there each takes one."""
    covered, wrong, missed = state
    if ballot.label == NONE:
        errors, n_others = wrong + missed, max(1.0, ballot.votes.shape[1] - 1.0)
        most = ballot.cases * n_others / (n_others + 1.0)
        bits = pair_disorder(min(errors, most), ballot.cases) / LN2 + max(0.0, errors - most)
        return bits + min(errors, most) * log(n_others) / LN2
    return (pair_disorder(wrong, covered) + pair_disorder(missed, ballot.cases - covered)) / LN2


@inlined
def _winner(votes: Array, label: int, change: float) -> int:
    winner, most = NONE, 0.0
    for other in range(len(votes)):
        own = votes[other] + change * (other == label)
        winner, most = (other, own) if own > most else (winner, most)
    return winner


@inlined
def _switched(
    candidates: Candidates, ballot: _Ballot, rule: int, sign: float, state: tuple
) -> tuple:
    """The cases that are covered, covered wrongly and missed, once a rule is in or out."""
    covered, wrong, missed = state
    column = candidates.classes[rule] if ballot.label == NONE else 0
    first, change = max(ballot.label, 0), sign * candidates.votes[rule]
    for row in candidates.rows[candidates.starts[rule] : candidates.starts[rule + 1]]:
        votes = ballot.votes[at(row)]
        before, after = _winner(votes, column, 0.0), _winner(votes, column, change)
        if before != after:
            weight, label = candidates.weights[at(row)], candidates.labels[at(row)] - first
            gained = (before == NONE) - (after == NONE)
            covered, missed = covered + gained * weight, missed - gained * ballot.doubts[at(row)]
            wrong += weight * ((NONE != after != label) - (NONE != before != label))
    return covered, wrong, missed


@inlined
def _cast(candidates: Candidates, ballot: _Ballot, rule: int, sign: float) -> None:
    column = candidates.classes[rule] if ballot.label == NONE else 0
    for row in candidates.rows[candidates.starts[rule] : candidates.starts[rule + 1]]:
        ballot.votes[at(row), column] += sign * candidates.votes[rule]


@compiled
def _descend(
    candidates: Candidates,
    ballot: _Ballot,
    doubt: float,
    rules: Array,
    from_all: int,
    savings: Array,
    chosen: Array,
) -> float:
    """Returns the bits of the subset that it leaves `chosen`."""
    state, theory, count = (0.0, 0.0, doubt), 0.0, 0
    for turn in range(1 - from_all, 1 + _MOST_ROUNDS):
        needed, has_switched = np.inf if turn else -np.inf, False
        for rule in rules:
            savings[rule] = np.inf
        while not is_stopped(ballot.stop):
            largest = -np.inf
            for rule in rules:
                if savings[rule] >= needed:
                    sign = -1.0 if chosen[rule] else 1.0
                    after = _switched(candidates, ballot, rule, sign, state)
                    # The order of the rules need not be stated.
                    own = candidates.bits[rule] - log(float(count + 1 - chosen[rule])) / LN2
                    own *= sign * candidates.discount
                    savings[rule] = (
                        _exception_bits(ballot, state) - _exception_bits(ballot, after) - own
                    )
                    if savings[rule] >= needed:
                        _cast(candidates, ballot, rule, sign)
                        state, theory, count = after, theory + own, count + int(sign)
                        chosen[rule], savings[rule], has_switched = sign > 0.0, -np.inf, True
                largest = max(largest, savings[rule])
            if largest < _LEAST_SAVING:
                break
            needed = max(_LEAST_SAVING, largest * _STEP)
        if not has_switched:
            break
    return theory + _exception_bits(ballot, state)
