"""One member's rows on their way from the root to the leaves. They stay ascending in each node."""

from gputree.cpu.boost.team import Binned, Room
from gputree.engine.arithmetic import at, choose, count_below
from gputree.engine.boost.gains import goes_left
from gputree.engine.boost.losses import is_drawn
from gputree.engine.boost.records import N_CODES, PINBALL, Rules, Sample
from gputree.engine.partition import copy_into
from gputree.engine.records import NONE, Array
from gputree.jit import compiled, inlined

_TRANSPOSED_ROWS = 256


@compiled
def transpose(by_row: Array, start: int, stop: int, by_feature: Array) -> None:
    for block in range(start, stop, _TRANSPOSED_ROWS):
        for feature in range(len(by_feature)):
            for row in range(at(block), at(min(block + _TRANSPOSED_ROWS, stop))):
                by_feature[feature, row] = by_row[row, feature]


@inlined
def list_rows(rules: Rules, sample: Sample, seed: int, room: Room) -> None:
    rows, spare, n_drawn = room.rows, room.spare, 0
    for position in range(len(rows)):
        row = room.first_row + position
        rows[at(n_drawn)] = spare[at(position - n_drawn)] = row
        n_drawn += is_drawn(rules, sample, seed, at(row))
    copy_into(spare[: len(rows) - n_drawn], rows[n_drawn:])
    root = room.ranges[0]
    root[0], root[1], root[2], root[3] = 0, n_drawn, n_drawn, len(rows)


@inlined
def _divide(codes: Array, sides: Array, rows: Array, spare: Array) -> int:
    n_left = 0
    for position in range(len(rows)):
        row = rows[position]
        rows[at(n_left)] = spare[at(position - n_left)] = row
        n_left += sides[codes[at(row)]]
    copy_into(spare[: len(rows) - n_left], rows[n_left:])
    return n_left


@inlined
def partition(binned: Binned, room: Room, number: int) -> None:
    cut, first, ranges = room.cuts[number], room.nodes[number].children, room.ranges
    for code in range(N_CODES):
        room.sides[code] = goes_left(cut, code)
    for column in range(0, 4, 2):
        start, stop = ranges[number, column], ranges[number, column + 1]
        own = room.rows[start:stop]
        middle = start + _divide(binned.by_feature[cut.feature], room.sides, own, room.spare)
        ranges[first, column], ranges[first, column + 1] = start, middle
        ranges[first + 1, column], ranges[first + 1, column + 1] = middle, stop


@inlined
def reach_leaves(rules: Rules, sample: Sample, label: int, room: Room, count: int) -> None:
    """Add each leaf's amount to its rows' predictions or, if that is still to be found, note it."""
    raws, (start, stop) = sample.raws[label], room.own_rows
    for number in range(count):
        amount, ranges = room.amounts[number], room.ranges[number]
        for column in range(0, choose(room.nodes[number].children == NONE, 4, 0), 2):
            rows = room.rows[ranges[column] : ranges[column + 1]]
            if len(rows) and len(room.rows) > stop - start:
                rows = rows[count_below(rows, start) : count_below(rows, stop)]
            for position in range(len(rows)):
                if rules.loss == PINBALL:
                    sample.leaves[at(rows[position])] = number + count * (column > 0)
                else:
                    raws[at(rows[position])] += amount
