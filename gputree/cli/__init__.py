"""The `gputree` command."""

import argparse
import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from gputree.cli.report import Examples, train_and_report
from gputree.devices import CudaUnavailableError
from gputree.generated import generated_table

_DEMO_ROWS = 1_000_000


def _depth(text: str) -> int | None:
    return None if text.lower() == "none" else int(text)


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    common.add_argument(
        "--max-depth", type=_depth, default=8, metavar="N", help="a number or 'none' (default: 8)"
    )
    parser = argparse.ArgumentParser(prog="gputree", description="Train decision trees, fast.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", parents=[common], help="train on a small table and a large one")
    fit = commands.add_parser("fit", parents=[common], help="train on a CSV or Parquet file")
    fit.add_argument("file", type=Path, help="every column but the target must hold numbers")
    fit.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    fit.add_argument(
        "--task", choices=["classification", "regression"], help="default: judged from the target"
    )
    fit.add_argument("--encoding", default="utf-8-sig", help="of a CSV file (default: UTF-8)")
    fit.add_argument(
        "--decimal", choices=[".", ","], default=".", metavar="MARK", help="'.' (default) or ','"
    )
    return parser


def _demo(device: str, max_depth: int | None) -> None:
    data = load_breast_cancer()
    labels, names = data.target_names[data.target], list(data.feature_names)
    train_and_report(Examples("Breast cancer", data.data, labels, names, True), device, max_depth)
    print()
    # A fifth is held out, which leaves a million to train on.
    X, y = generated_table(_DEMO_ROWS * 5 // 4)
    names = [f"x{feature}" for feature in range(X.shape[1])]
    train_and_report(Examples("Generated", X, y, names, True), device, max_depth)


def _fit(options: argparse.Namespace) -> None:
    try:
        from gputree.cli.files import read_examples
    except ImportError as error:
        raise ImportError(f'{error}. From gputree\'s folder, run pip install ".[files]".') from None
    examples = read_examples(
        options.file, options.target, options.task, options.encoding, options.decimal
    )
    train_and_report(examples, options.device, options.max_depth)


def main(arguments: list[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        if options.command == "demo":
            _demo(options.device, options.max_depth)
        else:
            _fit(options)
    except (
        OSError,
        ValueError,
        LookupError,
        ImportError,
        MemoryError,
        CudaUnavailableError,
    ) as error:
        sys.exit(f"gputree: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
