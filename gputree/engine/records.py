"""The data that crosses the seam between the grower and a backend."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

type Array = Any  # NumPy on the CPU, CuPy or Numba on the GPU
type Record = Any  # one element of a structured array

# Stored forests hold these numbers, so a new one goes last.
SQUARED_ERROR, GINI, ENTROPY, GAIN_RATIO, ERROR, POISSON, ABSOLUTE_ERROR = range(7)
PLAIN_CRITERIA = SQUARED_ERROR, GINI, ENTROPY
UNMERGED_CRITERIA = POISSON, ABSOLUTE_ERROR  # a node's impurity does not follow from its leaves'

# Where a split sends missing values. UNSEEN: the node had none, so the heavier child takes them.
MISSING_RIGHT, MISSING_LEFT, MISSING_UNSEEN = range(3)

NONE = -1  # no parent, slot, feature or cut
MAX_ROWS = 2**31 - 1  # row numbers are 32-bit


class Extras(NamedTuple):
    """What only some fits need. Its presence selects a second compiled version of each stage."""

    features: Array  # FEATURE records
    outputs: Array  # [row, output] targets, or class numbers counted across all outputs
    class_ends: Array  # [output]: one past its last class number
    min_weight: float  # of a leaf


class Rules(NamedTuple):
    """The settings of one fit, in the engine's terms."""

    criterion: int
    n_classes: int  # of all outputs together; 0 for regression
    n_outputs: int
    weighted: int  # 0 or 1
    are_counts: int  # 1 if the weights count a bootstrap's draws, and so need no scaling
    n_features: int
    max_features: int
    is_shuffled: int  # 1 if each node examines the features in an order of its own
    n_drawn: int  # if not 0, a histogram holds only so many draws, and none is got by subtraction
    max_depth: int
    min_split: int
    min_leaf: int
    min_gain: float  # in the units of fixed_point.raw_gain
    target_unit: float  # a power of two near the range of all targets; 1 for classes
    weight_scale: float  # a power of two: see fixed_point.weight_scale
    is_random: int  # 1 to try one random cut per feature
    first_wins: int  # 1 to give a tie to the first draw
    extras: Any  # `Extras`, or () in a plain fit


def category_counts(rules: Rules) -> np.ndarray:
    if not rules.extras:
        return np.zeros(rules.n_features, np.int64)
    return rules.extras.features["n_categories"].copy()


class Entries(NamedTuple):
    """The training rows, ordered so that each node's are contiguous."""

    rows: Array  # int32 row numbers in the table
    targets: Array  # float64 target or class number; unused among several outputs
    weights: Array  # float64, positive; one unused element when the fit is unweighted


def record(**fields: str) -> np.dtype:
    """A structured dtype, aligned because a GPU reads unaligned fields byte by byte."""
    return np.dtype(list(fields.items()), align=True)


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def join_records(arrays: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Concatenate as bytes: NumPy would copy records one field at a time."""
    return np.concatenate([np.empty(0, np.uint8), *(a.view(np.uint8) for a in arrays)]).view(dtype)


FEATURE = record(
    n_categories="i8",  # 0 for a feature that is cut by thresholds
    price="f8",  # that a subset pays for each category, in the squared error of one row
    direction="i8",  # 1 or -1 if predictions must rise or fall with it
)

# The range of some entries' targets, and their largest weight. Among several outputs, it is the
# range of their distances from the targets of row `anchor`, which is one of them.
_EXTENT_FIELDS = {"low": "f8", "high": "f8", "heaviest": "f8", "anchor": "i8"}
EXTENT = record(**_EXTENT_FIELDS)

# An open node. Its extent is its *frame*: the one that scales its sums to integers. That may be
# an ancestor's, since histograms subtract only within one frame.
NODE = record(
    tree="i8",  # its number among the trees that grow together
    start="i8",
    size="i8",
    depth="i8",
    seed="u8",
    parent="i8",  # the split that made it
    branch="i8",  # 0 for left, 1 for right
    slot="i8",  # where its histogram lies
    first_draw="i8",  # that its histogram holds, under `Rules.n_drawn`
    legal_only="i8",  # 1 once a cut that straddles `min_leaf` has come to nothing
    zoomed="i8",  # a bit for each feature, modulo 64, that no longer has the root's bins
    priority="f8",  # the smallest gain on the path to it
    floor="f8",  # monotonic constraints keep its predictions between these two
    ceiling="f8",
    middle="f8",  # the bound between its children, once it is split
    squares="i8",  # its sum of `square_term`s, for the price of subsets
    **_EXTENT_FIELDS,
)

# A run of one node's entries: the unit of work of a thread or a block.
PIECE = record(node="i8", start="i8", stop="i8", part="i8")

# A node's best cut between bins. Its two *windows* are the occupied bins beside the cut.
CUT = record(
    tree="i8",
    feature="i8",
    column="i8",  # of the node's histogram
    score="f8",  # these three are its `Choice`
    gap="i8",
    code="i8",
    gain="f8",  # negative while the cut leaves one side too few entries
    middle="f8",
    subset="i8",  # its row of `sides` if it parts categories, else NONE
    missing="i8",
    left_size="i8",
    low_bin="i8",
    high_bin="i8",  # NONE when the cut parts known values from missing ones
    low_span="i8",  # bins from the first occupied one up to the cut
    high_span="i8",
    threshold="f8",  # known once the windows have been read
    is_fragile="i8",  # see `arithmetic.is_fragile`
    split_window="i8",  # 0 or 1 when refining moved the cut inside that window, else NONE
    n_shared="i8",  # in a classic tree, the entries with a missing value, which count for no side
    least_side="i8",  # and the integer weight that each side needs; both are 0 in other trees
)

# What one piece holds of one window.
CENSUS = record(size="i8", low="f8", high="f8")

# A window with several values, and the best cut inside it.
WINDOW = record(
    node="i8",
    side="i8",
    offset="i8",
    size="i8",
    score="f8",
    gain="f8",
    middle="f8",
    threshold="f8",
    left_size="i8",
    is_fragile="i8",
)

# A finished split. A parent always stands before its children. A subset's threshold is NaN.
SPLIT = record(
    threshold="f8",
    gain="f8",
    parent="i4",
    feature="i4",
    left_size="i4",
    branch="u1",
    missing="u1",
    is_fragile="u1",
)

# The columns of a *tally*, with a row for each category in a node. A row of sums starts at SUMS.
CATEGORY, KEY, ORDER, COUNT, SUMS = range(5)

# A node of a finished tree, as prediction reads it. The left child is the next node. A leaf has a
# negative feature; `routing.Ensemble` says what its other fields can hold.
ROUTE = record(threshold="f8", feature="i4", right="i4")
