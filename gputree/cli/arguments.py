"""The command's flags."""

import argparse
import ast
from pathlib import Path
from typing import Any, NoReturn

# The estimator's name, less "Classifier" or "Regressor".
ALGORITHMS = {
    "cart": "DecisionTree",
    "id3": "ID3",
    "c4.5": "C45",
    "c5.0": "C50",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "boosting": "HistGradientBoosting",
}
PARAMETERS = (
    *("max_depth", "min_samples_leaf", "min_samples_split", "max_leaf_nodes", "max_features"),
    *("criterion", "splitter", "ties", "class_weight", "ccp_alpha", "ccp_cost", "ccp_cv"),
    *("min_impurity_decrease", "min_weight_fraction_leaf", "monotonic_cst", "category_penalty"),
    *("confidence", "min_cases", "subtree_raising", "rules", "trials", "subsets", "winnow"),
    *("costs", "global_pruning", "n_estimators", "bootstrap", "max_samples", "loss", "quantile"),
    *("max_iter", "learning_rate", "l2_regularization", "subsample", "interaction_cst", "scoring"),
    *("early_stopping", "validation_fraction", "n_iter_no_change", "tol", "max_bins"),
    *("random_state", "n_jobs"),
)
SPELLING = "decimal", "thousands", "missing", "unit", "date_format"  # a model remembers these
FORMATS = "text", "rules", "dot", "svg", "html", "sql"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def flag_of(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def _value(text: str) -> Any:
    """A Python literal, or else a word."""
    try:
        return ast.literal_eval(text.title() if text.lower() in ("none", "true", "false") else text)
    except (ValueError, SyntaxError):
        return text


def _add_reading(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV or TSV, plain or .gz, Parquet, or a folder of Parquet files",
    )
    add = command.add_argument_group("reading text files").add_argument
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' (default) or ','")
    add("--thousands", metavar="MARK", help="such as ',' or ' '")
    add(
        "--missing",
        action="append",
        default=[],
        metavar="WORD",
        help="one more way to write a missing value",
    )
    add(
        "--unit",
        action="append",
        default=[],
        metavar="TEXT",
        help="to drop from numbers, such as $",
    )
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y (default: ISO 8601)")


def _add_fit(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add(
        "--algorithm",
        choices=ALGORITHMS,
        default="cart",
        help="default: cart, pruned by cross-validation",
    )
    add("--out", type=Path, metavar="MODEL", help="save the model, fitted on all rows")
    add(
        "--report",
        type=Path,
        metavar="PAGE.html",
        help="write the report and the tree as a web page",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="train on this Dask cluster, whose workers read the Parquet files",
    )
    add("--json", action="store_true", help="print the report as JSON")
    add("--task", choices=["classification", "regression"], help="default: judged from the target")
    several: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    add("--drop", help="leave a column out; may be repeated", **several)
    add("--categorical", help="read a column as categories; may be repeated", **several)
    _add_reading(command)
    about = "Those of the Python estimators. A flag without a value means true."
    group = command.add_argument_group("the model's parameters", about)
    for name in PARAMETERS:
        group.add_argument(
            flag_of(name),
            type=_value,
            nargs="?",
            const=True,
            default=argparse.SUPPRESS,
            metavar="VALUE",
        )


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="gputree", description="Train decision trees, fast.")
    add = main.add_subparsers(dest="command", required=True).add_parser
    fit = add(
        "fit", help="train on a file, and report", usage="%(prog)s FILE --target COLUMN [options]"
    )
    predict = add("predict", help="apply a saved model to a file")
    show = add("show", help="print or draw a saved model")
    add("doctor", help="say which device will be used, and check it")
    demo = add("demo", help="train on a small table and a large one")
    for command in (fit, demo):
        command.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    _add_fit(fit)
    for command in (predict, show):
        command.add_argument("model", type=Path, metavar="MODEL")
        command.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    _add_reading(predict)
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    predict.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="copy a column; may be repeated",
    )
    show.add_argument("--format", choices=FORMATS, help="default: by the name of --out, or text")
    show.add_argument("--tree", type=int, metavar="N", help="which of an ensemble's, from 0")
    show.add_argument("--max-depth", type=int, metavar="N", help="for text, dot and svg")
    show.add_argument(
        "--null-if-missing", action="store_true", help="for the sql of an ID3, C4.5 or C5.0 tree"
    )
    demo.add_argument(
        "--max-depth", type=_value, default=8, metavar="N", help="a number or 'none' (default: 8)"
    )
    return main
