"""`gputree fit`."""

import argparse
import importlib
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gputree
from gputree.cli import note
from gputree.cli.arguments import ALGORITHMS, PARAMETERS, SPELLING, flag_of
from gputree.cli.examples import Examples, read_examples
from gputree.progress import is_terminal
from gputree.writing import refuse_overwriting

_SIZES = "max_depth", "max_leaf_nodes", "ccp_alpha"


def _model_for(options: argparse.Namespace, is_classification: bool) -> Any:
    name = ALGORITHMS[options.algorithm] + ("Classifier" if is_classification else "Regressor")
    if not hasattr(gputree, name):
        raise ValueError(
            f"{options.algorithm} predicts classes, and {options.target!r} looks like an amount. "
            "Pass --task classification, or another --algorithm."
        )
    model = getattr(gputree, name)(device=options.device)
    given, own = (
        {key: vars(options)[key] for key in PARAMETERS if key in options},
        model.get_params(),
    )
    for key in given.keys() - own.keys():
        raise ValueError(f"{flag_of(key)} does not apply to {name}.")
    if "random_state" in own:
        model.set_params(random_state=0)
    if options.algorithm == "cart" and ("ccp_cv" in given or not given.keys() & _SIZES):
        if options.scheduler:
            raise ValueError(
                "Pruning by cross-validation cannot run on a cluster. Give the tree's size with "
                "--max-depth, --max-leaf-nodes or --ccp-alpha."
            )
        model.set_params(ccp_alpha="1se", ccp_cost="error")
    return model.set_params(**given)


def _say(stage: str) -> None:
    if is_terminal():
        note(stage)


def run(options: argparse.Namespace) -> None:
    spelling = {name: vars(options)[name] for name in SPELLING if vars(options)[name]}
    options.decimal = options.decimal or "."
    refuse_overwriting(options.out, options.file, options.report)
    refuse_overwriting(options.report, options.file)
    for path in filter(None, (options.out, options.report)):
        if not path.parent.is_dir() or path.is_dir():
            raise FileNotFoundError(f"{path} must name a file in a folder that exists.")
    _say(f"reading {options.file}")
    if options.scheduler:
        cluster = importlib.import_module("gputree.cli.cluster")
        with cluster.connected(options.scheduler) as client:
            return _fit(options, spelling, *cluster.read_examples(options, client))
    with ThreadPoolExecutor(1) as pool:  # Arrow reads without the GIL, while the library loads
        reading = pool.submit(read_examples, options)
        importlib.import_module("gputree.cli.report")
    return _fit(options, spelling, reading.result(), None)


def _fit(
    options: argparse.Namespace, spelling: dict[str, Any], examples: Examples, split: Any
) -> None:
    from gputree.cli import report as reporting

    (X, y, is_classification, columns), title = examples, options.file.name
    model = _model_for(options, is_classification)
    _say("fitting on most of the rows")
    report = reporting.evaluate(model, split or reporting.hold_out(X, y))
    _say("fitting on all rows")
    vars(model.fit(X, y)).update(target_name_=options.target, spelling_=spelling)
    if hasattr(type(model), "feature_importances_"):  # the others' need held-out rows
        report["importances"] = model.feature_importances_.tolist()
    report |= reporting.describe(model, list(columns))
    report |= {
        "columns": columns,
        "importances": dict(zip(columns, report["importances"], strict=True)),
    }
    if options.out:
        gputree.save(model, options.out)
    if options.report:
        notes = "\n".join(
            [*reporting.lines_of(title, report), f"\nFitted on all rows: {report['size']}"]
        )
        gputree.export_html(
            model, options.report, title=f"{options.target} in {title}", notes=notes, tree=0
        )
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        reporting.print_report(title, report, "all rows")
