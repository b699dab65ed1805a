"""What crosses the seam only for ID3, C4.5 and C5.0. A *case* is a row of weight one."""

from typing import NamedTuple

from gputree.engine.records import Array, record

UNUSED = -1  # in `Method.n_categories`, a feature that no test may read


class Method(NamedTuple):
    """The settings that tell the three algorithms apart."""

    n_categories: Array  # [feature]: 0 for one that is cut by thresholds
    min_cases: float  # that two branches of a test must hold
    by_ratio: int  # 1 for the best gain ratio among good gains, 0 for the best gain
    needs_gain: int  # 0 to split even for no gain
    shares_missing: int  # 1 to send a missing value down every branch, 0 to give it its own
    groups: int  # 1 to let categories share a branch
    least_bits: float  # that a test must gain over all of a node's cases
    many_categories: float  # a feature with so many has no say in the average gain


# One feature's best test in one node. Gains are in bits per case, less the penalty.
TRIAL = record(
    gain="f8",
    ratio="f8",
    code="i8",  # NONE if it has no test; else a threshold's position, or the number of branches
    cases="f8",  # in the node, or 0 if they are of one class
)

# A node. A split's children are consecutive, and its entries lie as [child 0|child 1|...|shared].
BRANCH = record(
    parent="i4",
    start="i4",
    size="i4",
    depth="i4",
    feature="i4",  # NONE in a leaf
    n_shared="i4",  # entries whose value is missing, and which every child gets a share of
    low_row="i4",  # the rows beside a threshold that is still to be read, else NONE
    high_row="i4",
    threshold="f8",
    gain="f8",
    ratio="f8",
)

# Categories that share a branch, kept in the row of one of them. `kept` and `gone` are not the
# row's own: they record merger number `row`.
GROUP = record(
    before="i4", after="i4", partner="i4", kept="i4", gone="i4", loss="f8", disorder="f8"
)
