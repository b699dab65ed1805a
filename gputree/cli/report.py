"""Train on most of a table, and show the time, the held-out score and the top of the tree."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputree.conditions import conditions
from gputree.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.nodes import LEAF

_LEVELS_SHOWN = 3
_MIN_ROWS = 10
_WARM_UP_ROWS = 50_000

Model = DecisionTreeClassifier | DecisionTreeRegressor


class Examples(NamedTuple):
    title: str
    X: np.ndarray
    y: np.ndarray
    feature_names: list[str]
    is_classification: bool


def train_and_report(examples: Examples, device: str, max_depth: int | None) -> None:
    X, y = examples.X, examples.y
    if len(X) < _MIN_ROWS:
        raise ValueError(f"Holding rows out needs at least {_MIN_ROWS}, and there are {len(X)}.")
    held_out = np.random.default_rng(0).permutation(len(X)) < len(X) // 5
    train = X[~held_out], y[~held_out]
    kind = DecisionTreeClassifier if examples.is_classification else DecisionTreeRegressor
    model = kind(max_depth=max_depth, device=device)
    model.fit(train[0][:_WARM_UP_ROWS], train[1][:_WARM_UP_ROWS])  # keeps compiling out of the time
    started = time.perf_counter()
    model.fit(*train)
    seconds = time.perf_counter() - started
    task, measure = (
        ("classification", "accuracy") if examples.is_classification else ("regression", "R²")
    )
    print(f"{examples.title}: {task}, {len(train[0]):,} training rows, {X.shape[1]:,} features")
    print(f"  device  {model.device_}")
    print(f"  fit     {seconds:.3f} s, depth {model.get_depth()}, {model.get_n_leaves():,} leaves")
    score = model.score(X[held_out], y[held_out])
    print(f"  score   {measure} {score:.4f} on {np.count_nonzero(held_out):,} held-out rows")
    for line in _top_of_tree(model, examples.feature_names, bool(np.isnan(X).any())):
        print(f"  {line}")


def _top_of_tree(model: Model, names: list[str], has_missing: bool) -> Iterator[str]:
    tree = model.tree_
    waiting = [(0, 0, "all rows")]
    while waiting:
        node, level, condition = waiting.pop()
        is_split = tree.children_right[node] != LEAF
        more = " ..." if is_split and level == _LEVELS_SHOWN else ""
        rows = f"{tree.n_node_samples[node]:,} rows"
        yield f"{'|  ' * level}{condition}: {_prediction(model, node)}, {rows}{more}"
        if is_split and not more:
            sides = list(conditions(tree, node, _printable(names[tree.feature[node]])))
            if has_missing and tree.threshold[node] != np.inf:
                sides[0 if tree.missing_go_to_left[node] else 1] += " or missing"
            waiting.append((tree.children_right[node], level + 1, sides[1]))
            waiting.append((node + 1, level + 1, sides[0]))


def _prediction(model: Model, node: int) -> str:
    value = model.tree_.value[node, 0]
    if isinstance(model, DecisionTreeRegressor):
        return f"{value[0]:.6g}"
    return f"{_printable(str(model.classes_[value.argmax()]))} ({value.max():.0%})"


def _printable(text: str) -> str:
    """Keeps a file's newlines and escape codes from acting on the terminal."""
    return text if text.isprintable() else repr(text)
