"""Candidate cuts, and the order among them."""

from typing import NamedTuple

from gputree.engine.records import NONE, Rules
from gputree.jit import inlined


class Choice(NamedTuple):
    """One with a negative gap is a *last resort*, and scores 0."""

    score: float  # in a frame's integer units; under a plain criterion, the gain
    gap: int  # how far apart its two sides lie; in exact search, its `tie_strength`
    code: int  # draw << 33 | missing left << 32 | position; NONE for no cut


class Allowed(NamedTuple):
    """The cuts of one feature that a search may try."""

    first: int  # position
    stop: int
    first_side: int  # of missing values: 0 for right, 1 for left
    stop_side: int


@inlined
def no_choice() -> Choice:
    return Choice(-1.0, 0, NONE)


@inlined
def encode(draw: int, missing_left: int) -> int:
    """A choice's code, less its position."""
    return draw << 33 | missing_left << 32


@inlined
def decode(choice: Choice) -> tuple[int, int, int]:
    """A choice's draw, whether missing values go left, and its position."""
    return choice.code >> 33, choice.code >> 32 & 1, choice.code & 0xFFFFFFFF


@inlined
def tie_strength(rules: Rules, gap: int, uses: int) -> int:
    """Many cuts tie in a tiny node. Those with wide gaps, on features used before, predict best.

    A regression tree ends in nodes of two rows, where a gap says little: there the uses come first.
    """
    return gap * (1 + uses) if rules.n_classes else uses << 32 | gap


@inlined
def better(rules: Rules, a: Choice, b: Choice) -> Choice:
    """The higher score, then the wider gap, then the earlier draw and position.

    A draw beyond `max_features` counts only when no earlier one can split, and a last resort only
    when no draw has another cut.
    """
    if a.code == NONE or b.code == NONE:
        return b if a.code == NONE else a
    if min(a.gap, b.gap) < 0 and a.gap != b.gap:
        return a if a.gap > b.gap else b
    a_draw, b_draw = a.code >> 33, b.code >> 33
    if a_draw == b_draw or max(a_draw, b_draw) < rules.max_features:
        if a.score != b.score:
            return a if a.score > b.score else b
        if a.gap != b.gap and not rules.first_wins:
            return a if a.gap > b.gap else b
    return a if a.code < b.code else b


@inlined
def is_too_late(rules: Rules, best: Choice, draw: int) -> bool:
    """Whether no cut of this draw could be `better`."""
    is_found = best.code != NONE and best.gap >= 0
    return draw >= rules.max_features and is_found and best.code >> 33 < draw


@inlined
def rival_of(rules: Rules, best: Choice, draw: int) -> Choice:
    """What a cut of this draw must outscore, when draws are searched out of order."""
    return no_choice() if best.code >> 33 >= max(rules.max_features, draw + 1) else best
