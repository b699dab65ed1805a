"""A tree in Graphviz's DOT language."""

from typing import Any

from gputree.export.boxes import Captions, cut_note, node_colours
from gputree.export.view import View, check_count
from gputree.writing import deliver

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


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
    shown = view.top(max_depth, view.tree.node_count, view.tree.node_count)
    colours, font = node_colours(view, fill_colors) if filled else [], _quoted(fontname)
    styles = ["filled"] * filled + ["rounded"] * rounded
    lines = [
        "digraph Tree {",
        f"graph [label={_quoted(cut_note(view, len(shown)))}, fontname={font}];",
        f'node [shape=box, style="{", ".join(styles)}", fontname={font}];',
        f"edge [fontname={font}];",
        *["rankdir=LR;"] * rotate,
    ]
    for node, children in shown.items():
        is_cut = not children and view.tree.feature[node] >= 0
        caption = _quoted("\n".join(captions.lines(view, node) + ["..."] * int(is_cut)))
        fill = f', fillcolor="{colours[node]}"' if filled else ""
        lines.append(f"{node} [label={caption}{fill}];")
        lines += [f"{node} -> {child} [label={_quoted(view.words(child))}];" for child in children]
    if leaves_parallel:
        lines.append(f"{{rank=same; {'; '.join(str(node) for node in shown if not shown[node])}}}")
    return deliver("\n".join([*lines, "}\n"]), out_file)
