"""A classic tree as indented text, in the layout of scikit-learn's `export_text`."""

from typing import Any

import numpy as np

from gputree.conditions import in_words
from gputree.estimators.classic_base import BaseClassicTree
from gputree.estimators.features import feature_names as own_names
from gputree.estimators.parameters import is_int
from gputree.rules.masks import conditions_of
from gputree.sketch import class_weights


def _checked(name: str, given: Any, default: Any) -> list[str]:
    names = list(map(str, default if given is None else given))
    if len(names) != len(default):
        raise ValueError(f"{name} must have {len(default)} names. Got {len(names)}.")
    return names


def outline(
    model: BaseClassicTree,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = None,
    spacing: int = 3,
    decimals: int | None = None,
    show_weights: bool = False,
) -> str:
    """By default it shows the whole tree, and thresholds as they are."""
    for name, value in {"max_depth": max_depth, "spacing": spacing, "decimals": decimals}.items():
        least = int(name == "spacing")
        if not (is_int(value, least) or (value is None and not least)):
            raise ValueError(f"{name} must be an int of at least {least}. Got {value!r}.")
    tree = model.tree_
    features = _checked("feature_names", feature_names, own_names(model))
    classes = _checked("class_names", class_names, model.classes_)
    labels = model.classes_of_shares(tree.value[:, 0, : len(classes)])
    listed, weights = conditions_of(tree), class_weights(tree)[:, : len(classes)]
    depths, lines = tree.compute_node_depths() - 1, []
    deepest = tree.max_depth if max_depth is None else max_depth + 1
    exact, rounded = (".10g", ".2f") if decimals is None else (f".{decimals}f",) * 2

    def write(depth: int, text: str) -> None:
        lines.append(("|" + " " * spacing) * depth + f"|{'-' * spacing} {text}\n")

    for node in np.flatnonzero(depths <= deepest).tolist():
        if node:
            write(depths[node] - 1, in_words(listed, node, tree.schema, features, exact))
        if tree.feature[node] < 0:
            shown = ", ".join(format(weight, rounded) for weight in weights[node] if show_weights)
            write(
                depths[node],
                f"weights: [{shown}] " * show_weights + f"class: {classes[labels[node]]}",
            )
        elif depths[node] == deepest:
            write(deepest, "truncated branch")
    return "".join(lines)
