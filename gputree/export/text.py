"""A tree as indented text or as rules, and one row's way down it."""

from typing import Any

import numpy as np

from gputree.cpu.taking import take_columns
from gputree.devices import to_host
from gputree.estimators.explaining import path_to
from gputree.export.view import View, check_count, check_model, has_rules, tree_number, tree_of
from gputree.extras import optional
from gputree.rules.conditions import Condition, Wording, coding_of, printable, value_text
from gputree.tables.levels import has_levels


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = None,
    show_weights: bool = False,
    tree: int | None = None,
) -> str:
    """As `sklearn.tree.export_text`, but thresholds are exact unless `decimals` is given.

    `max_depth=None` shows everything. `tree` chooses one of an ensemble's.
    """
    for check in (("max_depth", max_depth), ("spacing", spacing, 1), ("decimals", decimals)):
        check_count(*check)
    view, rounding = View(decision_tree, tree, feature_names, class_names), ".6g"
    if decimals is not None:
        rounding = f".{decimals}f"
        view.wording = view.wording._replace(number_format=rounding)
    view.wording = view.wording._replace(above="> ")
    nodes = view.down_to(deepest := None if max_depth is None else max_depth + 1)
    depths, is_leaf = view.depths[nodes], view.tree.feature[nodes] < 0
    is_truncated, bar, branch = ~is_leaf & (depths == deepest), "|" + " " * spacing, "-" * spacing
    starts = np.array([f"{bar * own}|{branch} " for own in range(depths.max() + 1)], object)
    # Each node has a line for its condition, and one for its ending, of which either may be blank.
    lines = np.full((len(nodes), 2, 3), "", object)
    lines[1:, 0, 0], lines[1:, 0, 1] = starts[depths[1:] - 1], view.words(nodes[1:])
    lines[is_leaf, 1, 1] = _leaves(view, nodes[is_leaf], rounding, show_weights)
    lines[is_truncated, 1, 1] = [
        f"truncated branch of depth {view.depths[node:][: view.tree.spans[node]].max() - own + 1}"
        for node, own in zip(nodes[is_truncated], depths[is_truncated], strict=True)
    ]
    ends = is_leaf | is_truncated
    lines[ends, 1, 0], lines[ends, 1, 2], lines[1:, 0, 2] = starts[depths[ends]], "\n", "\n"
    return "".join(lines.ravel().tolist())


def _leaves(view: View, nodes: np.ndarray, rounding: str, show_weights: bool) -> list[str]:
    if not view.classes:
        return [f"value: [{own}]" for own in view.predictions(nodes, rounding)]
    texts = [f"class: {own}" for own in view.predictions(nodes)]
    for output in reversed(range(len(view.classes) * show_weights)):
        shares = view.tree.value[nodes, output, : len(view.classes[output])]
        weights = shares * view.tree.weighted_n_node_samples[nodes, None]
        texts = [
            f"weights: [{', '.join([format(weight, rounding) for weight in own])}] {text}"
            for own, text in zip(weights.tolist(), texts, strict=True)
        ]
    return texts


def export_rules(
    model: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    show_missing: bool = True,
    tree: int | None = None,
) -> str:
    """A line for each leaf, with the conditions on one column merged. Or a model's own rules."""
    number = tree_number(model, tree)
    if has_rules(model):
        return f"{model._rule_set(number, feature_names, class_names)}\n"
    view, lines = View(model, tree, feature_names, class_names), []
    summaries = iter(view.summaries(np.flatnonzero(view.tree.feature < 0)))
    waiting: list[tuple[int, dict[int, tuple[Condition, str]]]] = [(0, {})]
    while waiting:
        node, above = waiting.pop()
        if node:
            condition = view.condition(node)
            if condition.feature in above:
                condition = above[condition.feature][0].narrowed(condition)
            words = view.wording(condition, show_missing)
            words = f"({words})" if words != view.wording(condition) else words
            above = {**above, condition.feature: (condition, words)}
        waiting += [(child, above) for child in reversed(view.children(node))]
        if view.tree.feature.item(node) < 0:
            tests = " and ".join(words for _, words in above.values())
            lines.append(f"{f'if {tests} then' if tests else 'always'} {next(summaries)}\n")
    return "".join(lines)


def explain_row(model: Any, row: Any, *, tree: int | None = None) -> str:
    """Why a table of one row gets its prediction: its path, or the rules that fire."""
    check_model(model)
    if getattr(row, "ndim", 2) == 1 and hasattr(row, "to_frame"):
        if row.dtype.kind == "f" and has_levels(tree_of(model, 0).schema):
            raise ValueError(
                "A Series of floats has rounded the row's integers. Pass X[i : i + 1]."
            )
        row = row.to_frame().T.infer_objects()
    elif isinstance(row, dict):
        row = optional("pandas", "files").DataFrame([row])
    elif np.ndim(row) == 1:
        row = [row]
    number, label = tree_number(model, tree), to_host(model.predict(row))
    if len(label) != 1:
        raise ValueError(f"explain_row takes one row. Got {len(label):,}.")
    ending = f"The model predicts {printable(str(label[0]))}.\n"
    if has_rules(model):
        rules = model._rule_set(number)
        fired = rules.fired(row)[0][: 1 if rules.is_ordered else None]
        return (
            "".join([f"Rule {own}\n{rules[own]}\n" for own in fired] or ["No rule fires.\n"])
            + ending
        )
    view = View(model, tree)
    table = to_host(model._encode_table(row, view.tree.schema, view.tree.is_used))
    arrays, lines = view.tree, []
    last = (
        arrays.blend(table, False, 1, False)[0]
        if arrays.branches
        else arrays.look_up(table, False, (), 1)
    )

    def value_of(feature: int) -> float:
        return float(take_columns(table, np.zeros(1, int), slice(feature, feature + 1)).item())

    for node in path_to(arrays, last.item())[1:]:
        condition = view.condition(node)
        lines.append(_step(view.wording, condition, value_of(condition.feature)))
    if (feature := arrays.feature.item(last.item())) >= 0:
        name = printable(view.wording.names[feature])
        if np.isnan(value_of(feature)):
            return "".join(
                [*lines, f"{name} is missing or new, so every branch has a say.\n", ending]
            )
        lines.append(f"No training row here had its {name}.\n")
    return "".join([*lines, f"That leads to {view.summaries(last)[0]}.\n", ending])


def _step(wording: Wording, condition: Condition, value: float) -> str:
    name, coding = (
        printable(wording.names[condition.feature]),
        coding_of(wording.schema, condition.feature),
    )
    if np.isnan(value):
        state = "missing" if coding.categories is None else "missing or new"
        return f"{name} is {state}, which goes with {wording(condition)}.\n"
    if coding.levels is not None:  # then only its place among the thresholds is known
        return f"{wording(condition)}.\n"
    own = value if coding.categories is None else coding.categories[int(value)]
    if coding.categories is None and value.is_integer():
        own = coding.in_own_type(value)
    return f"{name} is {value_text(own, coding.is_zoned)}, so {wording(condition)}.\n"
