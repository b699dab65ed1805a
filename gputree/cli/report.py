"""Train on most of a table, and report on the rest."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.core.event import install_timer
from sklearn.base import is_classifier

from gputree.estimators.importances import importances_of
from gputree.export.view import View, count_trees, has_rules
from gputree.rules.conditions import printable

FEWEST_ROWS = 10
_FEW_ROWS = 50  # a held-out fifth of fewer says little
_LEAVES_SHOWN, _CHILDREN_SHOWN, _RULES_SHOWN, _COLUMNS_SHOWN, _CLASSES_SHOWN = 16, 12, 12, 10, 12


class Split(NamedTuple):
    X: Any
    y: Any
    n_rows: int
    held_out: Any
    truth: np.ndarray
    trained: np.ndarray  # the training rows' targets, or a sample of them


def _rows_of(X: Any, marks: np.ndarray) -> Any:
    return X[marks] if isinstance(X, np.ndarray) else X.filter(marks)


def _scores(
    predicted: np.ndarray, truth: np.ndarray, trained: np.ndarray, has_classes: bool
) -> dict:
    if not has_classes:
        errors = [np.mean((truth - guess) ** 2) for guess in (predicted, trained.mean())]
        score, baseline = (float(1 - error / (truth.var() or 1.0)) for error in errors)
        return {
            "measure": "R²",
            "score": score,
            "baseline": baseline,
            "guess": f"{trained.mean():.6g}",
        }
    (classes, counts), (held, known) = (
        np.unique(trained, return_counts=True),
        np.unique(truth, return_inverse=True),
    )
    guess, labels = classes[counts.argmax()], np.union1d(classes, held)
    pairs = np.column_stack(
        [np.searchsorted(labels, held)[known], np.searchsorted(labels, predicted)]
    )
    cells, sizes = np.unique(pairs @ [len(labels), 1], return_counts=True)
    return {
        "measure": "accuracy",
        "score": float(np.mean(predicted == truth)),
        "baseline": float(np.mean(truth == guess)),
        "guess": str(guess),
        "classes": list(map(str, labels)),
        "confusion": [
            {
                "true": str(labels[cell // len(labels)]),
                "predicted": str(labels[cell % len(labels)]),
                "rows": size,
            }
            for cell, size in zip(cells.tolist(), sizes.tolist(), strict=True)
        ],
    }


def hold_out(X: Any, y: np.ndarray) -> Split:
    """A fixed random fifth of the rows."""
    if len(y) < FEWEST_ROWS:
        raise ValueError(f"Holding rows out needs at least {FEWEST_ROWS}, and there are {len(y)}.")
    is_held = np.random.default_rng(0).permutation(len(y)) < len(y) // 5
    trained = y[~is_held]
    return Split(
        _rows_of(X, ~is_held), trained, len(trained), _rows_of(X, is_held), y[is_held], trained
    )


def evaluate(model: Any, split: Split) -> dict[str, Any]:
    """Fit on the training rows, and score on the others."""
    (X, y, n_rows, held_out, truth, trained), started = split, time.perf_counter()
    compiling: list[float] = []
    with install_timer("numba:compile", compiling.append):
        model.fit(X, y)
    return {
        "task": "classification" if is_classifier(model) else "regression",
        "training_rows": n_rows,
        "held_out_rows": len(truth),
        "device": model.device_,
        "seconds": time.perf_counter() - started - sum(compiling),
        **_scores(model.predict(held_out), truth, trained, is_classifier(model)),
        "importances": importances_of(model, held_out, truth).tolist(),
    }


def describe(model: Any, names: list[str]) -> dict[str, Any]:
    count = count_trees(model)
    if has_rules(model):
        rules = model.rules_
        size, top = f"{len(rules):,} rules", str(rules).split("\n\n")
        hidden = len(rules) - _RULES_SHOWN
        top[1 + _RULES_SHOWN : -1] = [f"... and {hidden:,} more"] * (hidden > 0)
        lines = "\n".join(top).splitlines()
    else:
        view = View(model, 0, names)
        size, lines = (
            f"depth {view.tree.max_depth}, {view.tree.n_leaves:,} leaves",
            list(_top_of(view)),
        )
    return {"size": size if count == 1 else f"{count:,} trees; the first has {size}", "top": lines}


def _top_of(view: View) -> Iterator[str]:
    view.wording = view.wording._replace(number_format=".6g", most_listed=6)
    nodes = list(shown := view.top(None, _LEAVES_SHOWN, _CHILDREN_SHOWN))
    for node, words, summary in zip(nodes, view.words(nodes), view.summaries(nodes), strict=True):
        more = " ..." * (len(shown[node]) < len(view.children(node)))
        yield f"{'|  ' * view.depths[node]}{words}: {summary}".removesuffix(": ") + more


def _confusion(report: dict[str, Any]) -> Iterator[str]:
    classes, cells = (
        report["classes"],
        {(c["true"], c["predicted"]): c["rows"] for c in report["confusion"]},
    )
    if len(classes) > _CLASSES_SHOWN:
        yield "\nMost confused"
        errors = sorted(
            (pair for pair in cells if pair[0] != pair[1]), key=lambda pair: -cells[pair]
        )
        for true, predicted in errors[:_CLASSES_SHOWN]:
            count = cells[true, predicted]
            yield f"  {count:,} of {printable(true)} taken for {printable(predicted)}"
        return
    yield "\nConfusion (a row for each true class, a column for each predicted one)"
    rows = [["", *map(printable, classes)]]
    rows += [
        [printable(true), *(f"{cells.get((true, own), 0):,}" for own in classes)]
        for true in classes
    ]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    yield from ("".join(map(str.rjust, row, widths)) for row in rows)


def lines_of(title: str, report: dict[str, Any]) -> Iterator[str]:
    """All but the top of the model."""
    n_held, columns = report["held_out_rows"], report["columns"]
    size = f"{report['training_rows']:,} training rows, {len(columns):,} features"
    yield f"{title}: {report['task']}, {size}"
    by_reading: dict[str, list[str]] = {}
    for name, reading in columns.items():
        by_reading.setdefault(reading, []).append(printable(name))
    yield "\nColumns"
    yield from (f"  {reading}: {', '.join(names)}" for reading, names in by_reading.items())
    yield f"\nModel\n  device    {report['device']}\n  fit       {report['seconds']:.3f} s"
    caution = " (too few to trust)" * (n_held + report["training_rows"] < _FEW_ROWS)
    score = f"{report['measure']} {report['score']:.4f}"
    yield f"  score     {score} on {n_held:,} held-out rows{caution}"
    yield f"  baseline  {report['baseline']:.4f}, by always saying {printable(report['guess'])}"
    if "confusion" in report:
        yield from _confusion(report)
    yield "\nImportances"
    for name, share in sorted(report["importances"].items(), key=lambda pair: -pair[1])[
        :_COLUMNS_SHOWN
    ]:
        if share:
            yield f"  {share:6.1%}  {printable(name)}"


def print_report(title: str, report: dict[str, Any], rows: str) -> None:
    print(*lines_of(title, report), f"\nFitted on {rows}: {report['size']}", sep="\n")
    print(*(f"  {line}" for line in report["top"]), sep="\n")
