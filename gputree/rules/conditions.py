"""What holds of the rows that take a branch, and the words for it in its column's own type."""

import math
from typing import NamedTuple

import numpy as np

from gputree.rules.masks import AMONG, AT_MOST, Conditions, conditions_of
from gputree.tables.codings import FLOATS, Coding, Schema
from gputree.tree import Tree


class Condition(NamedTuple):
    """On one feature, in the engine's numbers: a range, or some categories."""

    feature: int
    low: float | None = None  # values lie above it
    high: float = math.inf  # and are at most this
    categories: np.ndarray | None = None
    is_negated: bool = False  # whether it takes all but those, new ones too
    takes_missing: bool = False

    def narrowed(self, other: "Condition") -> "Condition":
        """Both at once."""
        both = other._replace(takes_missing=self.takes_missing and other.takes_missing)
        if self.categories is None or other.categories is None:
            lows = [own.low for own in (self, other) if own.low is not None]
            return both._replace(low=max(lows, default=None), high=min(self.high, other.high))
        if self.is_negated and other.is_negated:
            return both._replace(categories=np.union1d(self.categories, other.categories))
        base, rest = (other, self) if self.is_negated else (self, other)
        kept = np.isin(base.categories, rest.categories, invert=rest.is_negated)  # type: ignore[arg-type]
        return both._replace(categories=np.compress(kept, base.categories), is_negated=False)  # type: ignore[arg-type]


def listed_condition(listed: Conditions, number: int) -> Condition:
    """A rule's, or the one that leads to a classic tree's node."""
    feature, kind, threshold, start, stop = listed.records[number].tolist()
    if kind != AMONG:
        return (
            Condition(feature, high=threshold) if kind == AT_MOST else Condition(feature, threshold)
        )
    own = listed.categories[start:stop]
    return Condition(feature, categories=own[own >= 0], takes_missing=bool(own[0] < 0))


def coding_of(schema: Schema, feature: int) -> Coding:
    return schema[feature] if schema else FLOATS


class Branching:
    """Any tree's children and conditions, a node at a time."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self._listed = tree, conditions_of(tree) if tree.branches else None

    def children(self, node: int) -> list[int]:
        if self._listed:
            return self.tree.children(node).tolist()
        right = self.tree.children_right.item(node)
        return [] if right < 0 else [node + 1, right]

    def likeness(self, nodes: np.ndarray) -> np.ndarray:
        """Numbers that are equal only if the nodes' conditions are, as one category's often are."""
        if not self._listed or not len(self._listed.categories):
            return nodes
        own = self._listed.records[nodes]
        category = self._listed.categories.take(own["start"], mode="clip") + 1
        alike = own["feature"].astype(np.int64) << 32 | category
        return np.where(own["stop"] - own["start"] == 1, ~alike, nodes)

    def condition(self, node: int) -> Condition:
        """The one that leads to a node from its parent."""
        if self._listed:
            return listed_condition(self._listed, node)
        tree, parent = self.tree, self.tree.parents.item(node)
        threshold, feature, _ = tree.nodes.routes.item(parent)
        is_left, missing_left = node == parent + 1, bool(tree.missing_go_to_left.item(parent))
        takes_missing = is_left == missing_left
        categories = coding_of(tree.schema, feature).categories
        if categories is None:
            low, high = (None, threshold) if is_left else (threshold, math.inf)
            return Condition(feature, low, high, takes_missing=takes_missing)
        if math.isnan(threshold):
            own = tree.subsets.categories[slice(*tree.subsets.starts[parent : parent + 2])]
        else:
            own = np.flatnonzero((np.arange(len(categories)) <= threshold) != missing_left)
        return Condition(feature, None, math.inf, own.astype(np.intp), takes_missing, takes_missing)


class Wording(NamedTuple):
    """By default the words are exact."""

    names: list[str]
    schema: Schema
    number_format: str = ""
    most_listed: int | None = None
    above: str = ">"
    at_most: str = "<="

    def __call__(self, condition: Condition, shows_missing: bool = False) -> str:
        name = printable(self.names[condition.feature])
        coding = coding_of(self.schema, condition.feature)
        if condition.categories is None:
            known = self._range(name, condition.feature, condition.low, condition.high)
        else:
            known = self._among(name, coding, condition.categories, condition.is_negated)
        missing = "missing" if condition.categories is None else "missing or new"
        if not known:
            return f"{name} is {missing}"
        return f"{known} or {missing}" if shows_missing and condition.takes_missing else known

    def cuts(self, features: list[int], thresholds: list[float]) -> list[str]:
        """Each threshold in its feature's own type."""
        if all(coding_of(self.schema, feature).dtype.kind == "f" for feature in set(features)):
            return list(map(self._number, thresholds))
        texts = []
        for feature, threshold in zip(features, thresholds, strict=True):
            cut = (coding := self.schema[feature]).in_own_type(threshold)
            is_float = isinstance(cut, float)
            texts.append(self._number(cut) if is_float else value_text(cut, coding.is_zoned))
        return texts

    def _range(self, name: str, feature: int, low: float | None, high: float) -> str:
        def shown(threshold: float) -> str:
            return self.cuts([feature], [threshold])[0]

        if low is None:
            is_open = high == math.inf
            return f"{name} is known" if is_open else f"{name} {self.at_most} {shown(high)}"
        if low >= high:
            return ""
        if high == math.inf:
            return f"{name} {self.above} {shown(low)}"
        return f"{shown(low)} < {name} <= {shown(high)}"

    def _number(self, number: float) -> str:
        if self.number_format:
            return format(number, self.number_format)
        return repr(number).removesuffix(".0")

    def _among(self, name: str, coding: Coding, numbers: np.ndarray, is_negated: bool) -> str:
        assert coding.categories is not None
        if is_negated and len(numbers) < len(coding.categories) <= 2 * len(numbers):
            numbers, is_negated = np.setdiff1d(np.arange(len(coding.categories)), numbers), False
        texts = [
            value_text(own, coding.is_zoned)
            for own in coding.categories[numbers[: self.most_listed]]
        ]
        if len(numbers) < 2:
            return f"{name} {'!=' if is_negated else '='} {texts[0]}" if texts else ""
        more = f" and {len(numbers) - len(texts):,} more" * (len(texts) < len(numbers))
        return f"{name} {'not in' if is_negated else 'in'} {{{', '.join(texts)}{more}}}"


def printable(text: str) -> str:
    """Keeps newlines and escape codes from acting on a terminal or a picture."""
    return text if text.isprintable() else repr(text)


def value_text(value: object, is_zoned: bool = False) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto")).replace("T", " ") + " UTC" * is_zoned
    if isinstance(value, np.timedelta64):  # Python's durations read better, but have no nanoseconds
        coarse = value.astype("m8[us]")
        return str(coarse.item() if coarse == value else value)
    return repr(str(value)) if isinstance(value, str) else str(value)
