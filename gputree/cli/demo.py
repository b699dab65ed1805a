"""`gputree demo`."""

import argparse

import numpy as np
from sklearn.datasets import load_breast_cancer

from gputree.cli.report import describe, evaluate, hold_out, print_report
from gputree.estimators.trees import DecisionTreeClassifier
from gputree.generated import generated_table

_ROWS = 1_000_000
_WARM_UP_ROWS = 50_000


def _show(
    title: str, X: np.ndarray, y: np.ndarray, names: list[str], options: argparse.Namespace
) -> None:
    model = DecisionTreeClassifier(max_depth=options.max_depth, device=options.device)
    model.fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])  # keeps compiling out of the time
    report = evaluate(model, hold_out(X, y)) | describe(model, names)
    report["importances"] = dict(zip(names, report["importances"], strict=True))
    print_report(title, report | {"columns": dict.fromkeys(names, "numbers")}, "the training rows")


def run(options: argparse.Namespace) -> None:
    data = load_breast_cancer()
    _show(
        "Breast cancer",
        data.data,
        data.target_names[data.target],
        list(data.feature_names),
        options,
    )
    print()
    X, y = generated_table(_ROWS * 5 // 4)  # a fifth is held out
    _show("Generated", X, y, [f"x{feature}" for feature in range(X.shape[1])], options)
