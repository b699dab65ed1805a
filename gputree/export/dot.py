"""A tree in Graphviz's DOT language."""

from typing import Any

from gputree.export.boxes import Captions, cut_note, node_colours
from gputree.export.view import View, check_count
from gputree.writing import deliver


def _quoted(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + text.replace("\n", "\\n") + '"'


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    fill_colors: Any = None,
    tree: int | None = None,
) -> str | None:
    """As `sklearn.tree.export_graphviz`, with a condition on each edge."""
    check_count("max_depth", max_depth)
    view = View(decision_tree, tree, feature_names, class_names)
    captions = Captions(label, impurity, node_ids, proportion, precision).applied_to(view)
    view.wording = view.wording._replace(at_most="≤" if special_characters else "<=")
    shown = view.down_to(max_depth)
    colours, font = node_colours(view, fill_colors) if filled else [], _quoted(fontname)
    styles = ["filled"] * filled + ["rounded"] * rounded
    lines = [
        "digraph Tree {",
        f"graph [label={_quoted(cut_note(view, len(shown)))}, fontname={font}];",
        f'node [shape=box, style="{", ".join(styles)}", fontname={font}];',
        f"edge [fontname={font}];",
        *["rankdir=LR;"] * rotate,
    ]
    texts, conditions = captions.texts(view, shown), view.words(shown)
    is_split, is_deepest = view.tree.feature[shown] >= 0, view.depths[shown] == max_depth
    facts = shown.tolist(), view.tree.parents[shown].tolist(), (is_split & is_deepest).tolist()
    for node, parent, is_cut, text, condition in zip(*facts, texts, conditions, strict=True):
        caption = _quoted(f"{text}\n...".lstrip("\n") if is_cut else text)
        fill = f', fillcolor="{colours[node]}"' if filled else ""
        lines.append(f"{node} [label={caption}{fill}];")
        if node:
            lines.append(f"{parent} -> {node} [label={_quoted(condition)}];")
    if leaves_parallel:
        lines.append(f"{{rank=same; {'; '.join(map(str, shown[~is_split | is_deepest]))}}}")
    return deliver("\n".join([*lines, "}\n"]), out_file)
