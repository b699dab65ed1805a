"""`gputree show`."""

import argparse
import io
import sys
from typing import Any

import gputree
from gputree.cli.arguments import FORMATS, flag_of
from gputree.export.view import count_trees, has_rules
from gputree.extras import optional
from gputree.writing import deliver, refuse_overwriting


def _svg(model: Any, **options: Any) -> str:
    matplotlib = optional("matplotlib", "plot")
    matplotlib.use("svg")
    figure, picture = gputree.plot_tree(model, **options)[0].figure, io.StringIO()
    figure.savefig(picture, format="svg")
    optional("matplotlib.pyplot", "plot").close(figure)
    return picture.getvalue()


def run(options: argparse.Namespace) -> None:
    refuse_overwriting(options.out, options.model)
    suffix = options.out.suffix[1:].lower() if options.out else None
    model = gputree.load(options.model)
    form = options.format or (suffix if suffix in FORMATS else "text")
    if form == "text" and has_rules(model) and options.max_depth is None:
        form = "rules"
    export, flags = {
        "text": (gputree.export_text, ["tree", "max_depth"]),
        "rules": (gputree.export_rules, ["tree"]),
        "dot": (gputree.export_graphviz, ["tree", "max_depth"]),
        "svg": (_svg, ["tree", "max_depth"]),
        "html": (gputree.export_html, ["tree"]),
        "sql": (gputree.export_sql, ["null_if_missing"]),
    }[form]
    for flag in {"tree", "max_depth", "null_if_missing"} - set(flags):
        if vars(options)[flag] is not None and vars(options)[flag] is not False:
            raise ValueError(f"{flag_of(flag)} does not apply to --format {form}.")
    if "tree" in flags and options.tree is None and count_trees(model) > 1:
        raise ValueError(
            f"The model has {count_trees(model):,} trees. Choose one with --tree 0, 1, ..."
        )
    try:
        text = export(model, **{flag: vars(options)[flag] for flag in flags})  # type: ignore[operator]
    except ValueError as error:
        advice = str(error).replace("null_if_missing=True", "--null-if-missing")
        raise ValueError(
            advice.replace("tree=0", "--tree 0").replace("rules=True", "--rules")
        ) from None
    deliver(text.removesuffix("\n") + "\n", options.out or sys.stdout)
