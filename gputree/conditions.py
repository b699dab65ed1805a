"""A split in words, with its column's own name and type."""

import numpy as np

from gputree.rules.masks import AMONG, AT_MOST, Conditions, conditions_of
from gputree.tables.codings import FLOATS, Coding, Schema
from gputree.tree import Tree

_MOST_LISTED = 10


def conditions(tree: Tree, node: int, name: str, number_format: str = ".10g") -> tuple[str, str]:
    """In a binary tree, what holds of the known values that go left, and of those that go right."""
    cut, coding = tree.cut(node), tree.schema[tree.feature[node]] if tree.schema else FLOATS
    if tree.threshold[node] == np.inf:
        return f"{name} is known", f"{name} is missing"
    if not isinstance(cut, np.ndarray):
        shown = _threshold(coding, cut, number_format)
        return f"{name} <= {shown}", f"{name} > {shown}"
    among, not_among = (f"{name} {word} {_listed(coding, cut)}" for word in ("in", "not in"))
    return (not_among, among) if tree.missing_go_to_left[node] else (among, not_among)


def branch_conditions(tree: Tree, node: int, names: list[str]) -> list[str]:
    """In any tree, the condition that leads to each of a split's children."""
    if not tree.branches:
        return list(conditions(tree, node, names[tree.feature[node]]))
    listed = conditions_of(tree)
    return [in_words(listed, child, tree.schema, names) for child in tree.children(node)]


def in_words(
    listed: Conditions, number: int, schema: Schema, names: list[str], number_format: str = ".10g"
) -> str:
    """A rule's condition, or the one that leads to a classic tree's node."""
    feature, kind, threshold, start, stop = listed.records[number].tolist()
    name, coding = names[feature], schema[feature] if schema else FLOATS
    if kind != AMONG:
        shown = _threshold(coding, coding.in_own_type(threshold), number_format)
        return f"{name} {'<=' if kind == AT_MOST else '>'} {shown}"
    assert coding.categories is not None
    if listed.categories[start] < 0:
        return f"{name} is missing"
    texts = [_text(coding, value) for value in coding.categories[listed.categories[start:stop]]]
    return f"{name} = {texts[0]}" if len(texts) == 1 else f"{name} in {{{', '.join(texts)}}}"


def label_text(label: object) -> str:
    return _text(FLOATS, label)


def _threshold(coding: Coding, cut: object, number_format: str) -> str:
    return format(cut, number_format) if isinstance(cut, float) else _text(coding, cut)


def _listed(coding: Coding, categories: np.ndarray) -> str:
    listed = ", ".join(_text(coding, category) for category in categories[:_MOST_LISTED])
    if len(categories) > _MOST_LISTED:
        listed += f" and {len(categories) - _MOST_LISTED:,} more"
    return f"{{{listed}}}"


def _text(coding: Coding, value: object) -> str:
    if isinstance(value, np.datetime64):
        zone = " UTC" * coding.is_zoned
        return str(np.datetime_as_string(value, unit="auto")).replace("T", " ") + zone
    if isinstance(value, np.timedelta64):  # Python's durations read better, but have no nanoseconds
        coarse = value.astype("m8[us]")
        return str(coarse.item() if coarse == value else value)
    return repr(str(value)) if isinstance(value, str) else str(value)
