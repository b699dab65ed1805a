"""A split in words, with its column's own name and type."""

import numpy as np

from gputree.tree import Tree

_MOST_LISTED = 10


def conditions(tree: Tree, node: int, name: str, number_format: str = ".10g") -> tuple[str, str]:
    """What holds of the known values that go left, and of those that go right."""
    cut = tree.cut(node)
    if tree.threshold[node] == np.inf:
        return f"{name} is known", f"{name} is missing"
    if not isinstance(cut, np.ndarray):
        shown = format(cut, number_format) if isinstance(cut, float) else _text(tree, node, cut)
        return f"{name} <= {shown}", f"{name} > {shown}"
    listed = ", ".join(_text(tree, node, category) for category in cut[:_MOST_LISTED])
    if len(cut) > _MOST_LISTED:
        listed += f" and {len(cut) - _MOST_LISTED:,} more"
    among, not_among = f"{name} in {{{listed}}}", f"{name} not in {{{listed}}}"
    return (not_among, among) if tree.missing_go_to_left[node] else (among, not_among)


def _text(tree: Tree, node: int, value: object) -> str:
    if isinstance(value, np.datetime64):
        zone = " UTC" * tree.schema[tree.feature[node]].is_zoned
        return str(np.datetime_as_string(value, unit="auto")).replace("T", " ") + zone
    if isinstance(value, np.timedelta64):  # Python's durations read better, but have no nanoseconds
        coarse = value.astype("m8[us]")
        return str(coarse.item() if coarse == value else value)
    return repr(str(value)) if isinstance(value, str) else str(value)
