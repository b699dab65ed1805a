"""The two children of a large node, and what becomes of each."""

from typing import NamedTuple

from gputree.engine.constraints import bound_child
from gputree.engine.draws import hashed
from gputree.engine.fixed_point import half_span
from gputree.engine.records import NONE, Record, Rules
from gputree.engine.subtree import may_split
from gputree.jit import inlined

# The bits of a child's *fate*. With neither of the first two, it does not split.
SMALL, LARGE, ZOOMS, INHERITS = 1, 2, 4, 8


class Borders(NamedTuple):
    exact_rows: int  # a node of up to so many is small
    zoom_span: int  # a child left with up to so many bins of its split feature is binned again
    frame_share: float  # and one left with less than this of its frame gets its own


@inlined
def _outgrows_frame(rules: Rules, share: float, frame: Record, extent: Record) -> bool:
    """Whether a node's weights or targets span so little of its frame that they lose precision."""
    is_narrow = rules.n_classes == 0 and half_span(extent) < half_span(frame) * share
    return is_narrow or extent.heaviest < frame.heaviest * share


@inlined
def open_child(
    rules: Rules,
    borders: Borders,
    cut: Record,
    number: int,
    branch: int,
    extent: Record,
    is_mixed: bool,
    node: Record,
) -> int:
    """Turn a copy of the node that split `number` parts into its child. Returns the child's fate.

    `is_mixed` says whether the bin on the child's side of the cut holds several values.
    """
    node.start += branch * cut.left_size
    node.size = node.size - cut.left_size - cut.n_shared if branch else cut.left_size
    node.depth, node.seed = node.depth + 1, hashed(node.seed, branch)
    node.parent, node.branch, node.priority = number, branch, min(node.priority, cut.gain)
    node.slot, node.legal_only, node.first_draw = NONE, 0, 0
    bound_child(rules, node, cut.feature, cut.middle, node)
    fate = 0
    if may_split(rules, node.size, node.depth, extent.low, extent.high):
        fate = LARGE if node.size > borders.exact_rows else SMALL
    span = cut.high_span if branch else cut.low_span
    zooms = fate == LARGE and is_mixed and span <= borders.zoom_span
    if cut.n_shared:  # then it waits for a later generation
        fate = 0
    if fate != LARGE or _outgrows_frame(rules, borders.frame_share, node, extent):
        node.low, node.high = extent.low, extent.high
        node.heaviest, node.anchor = extent.heaviest, extent.anchor
    elif not (zooms or rules.n_drawn):
        fate |= INHERITS
    if zooms:
        node.zoomed |= 1 << (cut.feature & 63)
    return fate | ZOOMS * zooms
