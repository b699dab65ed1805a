"""The data of a boosted fit.

A row's *slopes* are its weighted gradient and hessian, as integers in one word: the gradient in
the high half. A histogram is `[feature, channel, code]`, cumulative over the feature's own codes,
and the code after those adds the missing values.
"""

from typing import NamedTuple

from gputree.engine.records import Array, record

SQUARED, PINBALL, POISSON, GAMMA, LOGISTIC, SOFTMAX = range(6)
LOG_LINKED = POISSON, GAMMA
SIZE, GRADIENT, HESSIAN = range(3)  # a histogram's channels
N_CODES = 256
MISSING = N_CODES - 1


class Rules(NamedTuple):
    loss: int
    quantile: float
    learning_rate: float
    l2: float
    subsample: float
    max_depth: int
    max_leaves: int
    min_leaf: int
    weighted: int
    row_hessian: float  # what counts as one row's in the limits on hessians


def most_leaves(rules: Rules, n_rows: int) -> int:
    return max(1, min(rules.max_leaves, 1 << min(rules.max_depth, 31), n_rows // rules.min_leaf))


class Interactions(NamedTuple):
    """Which features a node may split on. Only the host reads this."""

    groups: Array  # [group, feature], 0 or 1; a path stays within one. With none, any path may be.
    most_features: int  # on one path, or 0 for any number
    share: float  # of the features left to it that a node draws


class Sample(NamedTuple):
    """The training rows, and those held out. A fit that does not need an array has one element."""

    targets: Array
    weights: Array  # negative for a held-out row
    raws: Array  # [label, row]: the running predictions, before the link
    norms: Array  # the logarithm of a softmax's denominator
    leaves: Array  # each row's node in the latest tree, plus that tree's size if it was not drawn
    numbers: Array  # each row's in the whole table, under `subsample`


class Scale(NamedTuple):
    """One tree's settings, in the units of its integer slopes."""

    l2: float
    min_hessian: float
    smoothing: float
    reach: float  # the largest value of a node
    step: float  # from a node's value to what it adds to a prediction


FEATURE = record(n_codes="i8", is_categorical="i8", direction="i8")

# A node's children are neighbours, and stand after it.
NODE = record(
    start="i8",  # where its rows would start with the leaves' rows laid end to end
    size="i8",
    gradient="i8",
    hessian="i8",
    value="f8",
    floor="f8",
    ceiling="f8",
    depth="i8",
    seed="u8",
    parent="i8",
    children="i8",  # the left one
    slot="i8",
)

# A node's best split. The sums are its left child's.
CUT = record(
    gain="f8",  # 0 if there is none
    feature="i8",
    code="i8",  # the last that goes left of a threshold
    size="i8",
    gradient="i8",
    hessian="i8",
    lefts="4i8",  # a bit for each code
)


class Grown(NamedTuple):
    """A tree on the host. Nodes that the root does not lead to mean nothing."""

    nodes: Array
    cuts: Array
    amounts: Array  # [node]: what it adds to a prediction
