"""Parting a node's entries between its children. It is stable, so all devices hold one order."""

from gputree.engine.arithmetic import at
from gputree.engine.records import NONE, Array, Entries, Record, Rules
from gputree.engine.table import Table, value_at
from gputree.engine.windows import LEFT, LOW_WINDOW, RIGHT
from gputree.jit import inlined


@inlined
def settle_side(table: Table, rows: Array, marks: Array, cut: Record, position: int) -> int:
    """An entry's side. If the cut lies inside its window, its raw value decides its mark."""
    if cut.split_window != NONE and marks[at(position)] == LOW_WINDOW + cut.split_window:
        value = value_at(table, rows[at(position)], cut.feature)
        marks[at(position)] = LEFT if value <= cut.threshold else RIGHT
    return marks[at(position)] & RIGHT


@inlined
def destinations(node: Record, cut: Record, piece: Record, rights_before: int) -> tuple[int, int]:
    """Where a piece's first left entry and first right entry go."""
    return piece.start - rights_before, node.start + cut.left_size + rights_before


@inlined
def child_range(node: Record, cut: Record, piece: Record, side: int) -> tuple[int, int]:
    """The part of a piece that belongs to one child after the partition."""
    border = min(max(node.start + cut.left_size, piece.start), piece.stop)
    return (border, piece.stop) if side else (piece.start, border)


@inlined
def child_anchor(node: Record, cut: Record, parted: Entries, side: int) -> int:
    """A worker of a cluster may have none of a child's entries."""
    return parted.rows[node.start + min(side * cut.left_size, node.size - 1)]


@inlined
def copy_into(source: Array, target: Array) -> None:
    """Assigning to a slice would take seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def copy_entry(rules: Rules, source: Entries, origin: int, target: Entries, place: int) -> None:
    target.rows[at(place)] = source.rows[at(origin)]
    target.targets[at(place)] = source.targets[at(origin)]
    if rules.weighted:
        target.weights[at(place)] = source.weights[at(origin)]
