"""A self-contained web page with a tree that folds and unfolds."""

import html
import json
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from gputree.export.boxes import node_colours
from gputree.export.text import export_rules
from gputree.export.view import View, has_rules, tree_number
from gputree.writing import deliver


def _nodes_of(view: View) -> dict[str, list]:
    tree, nodes = view.tree, view.down_to(None)
    weights = np.nan_to_num(tree.weighted_n_node_samples / tree.weighted_n_node_samples[0])
    return {
        "conditions": view.words(nodes),
        "summaries": view.summaries(nodes),
        "colours": node_colours(view),
        "weights": weights.round(3).tolist(),
        "spans": tree.spans.tolist(),
    }


def export_html(
    model: Any,
    out_file: Any = None,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    title: str | None = None,
    notes: str = "",
    tree: int | None = None,
) -> str | None:
    """Returns the page, or writes it. `notes` is plain text to stand above the tree."""
    nodes: dict[str, list] = {}
    tree_number(model, tree)
    if has_rules(model):
        names = {"feature_names": feature_names, "class_names": class_names}
        notes = f"{notes}\n\n{export_rules(model, tree=tree, **names)}".lstrip("\n")
    else:
        nodes = _nodes_of(View(model, tree, feature_names, class_names))
    page = Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(title or type(model).__name__),
        notes=html.escape(notes),
        # With no "<" in it, nothing in the data can end its script.
        nodes=json.dumps(nodes, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return deliver(page, out_file)
