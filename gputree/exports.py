"""scikit-learn's three exports, drawn by scikit-learn, with conditions in each column's own type.

Its functions see a stand-in whose every split has a feature of its own, named by its condition.
"""

import inspect
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gputree.conditions import conditions
from gputree.estimators.base import BaseDecisionTree
from gputree.estimators.classic_base import BaseClassicTree
from gputree.outline import outline

_SHARED = "children_left", "children_right", "value", "impurity", "n_classes", "n_outputs"
_SIZES = "n_node_samples", "weighted_n_node_samples", "node_count", "max_depth"
_NO_THRESHOLD = re.compile(r" (?:<=|&le;) nan")


def _prepare(function: str, model: BaseDecisionTree, options: dict) -> tuple:
    """scikit-learn's function, its arguments, and the right side's condition for each left one."""
    import sklearn.tree  # slow, and needed only here

    export = getattr(sklearn.tree, function)
    bound = inspect.signature(export).bind(model, **options)
    bound.apply_defaults()
    given, opposites = bound.arguments, dict[str, str]()
    if isinstance(model, BaseClassicTree):
        raise TypeError(f"{function} draws only binary trees. Print this one with export_text.")
    if not isinstance(model, BaseDecisionTree):  # one of scikit-learn's own, or its error
        return export, given, opposites
    tree = model._fitted_tree()
    kind = "DecisionTreeClassifier" if is_classifier(model) else "DecisionTreeRegressor"
    stand_in = given["decision_tree"] = getattr(sklearn.tree, kind)(criterion=model.criterion)
    vars(stand_in).update({name: value for name, value in vars(model).items() if name[-1] == "_"})
    if not tree.schema:
        return export, given, opposites
    names = given["feature_names"]
    if names is None:
        pattern = "feature_{}" if function == "export_text" else "x[{}]"
        names = getattr(model, "feature_names_in_", map(pattern.format, range(tree.n_features)))
    if len(names := list(names)) != tree.n_features:
        raise ValueError(f"feature_names has {len(names)} names for {tree.n_features} features.")
    labels, feature, threshold = list(map(str, names)), tree.feature.copy(), tree.threshold.copy()
    deepest = given["max_depth"]
    is_shown = tree.compute_node_depths() <= 1 + (tree.max_depth if deepest is None else deepest)
    for node in np.flatnonzero(is_shown & (feature >= 0)).tolist():
        if threshold[node] == np.inf or not isinstance(tree.cut(node), float):
            left, right = conditions(tree, node, labels[feature[node]])
            feature[node], threshold[node], opposites[left] = len(labels), np.nan, right
            labels.append(left)
    arrays = {name: getattr(tree, name) for name in (*_SHARED, *_SIZES)}
    stand_in.tree_ = SimpleNamespace(
        feature=feature, threshold=threshold, n_features=len(labels), **arrays
    )
    stand_in.n_features_in_, given["feature_names"] = len(labels), labels
    return export, given, opposites


def export_text(decision_tree: BaseDecisionTree | BaseClassicTree, **options: Any) -> str:
    """As `sklearn.tree.export_text`."""
    if isinstance(decision_tree, BaseClassicTree):
        return outline(decision_tree, **options)
    export, given, opposites = _prepare("export_text", decision_tree, options)
    text = _NO_THRESHOLD.sub("", export(**given))
    return re.sub(r"(?<=- )(.*) >  nan$", lambda found: opposites[found[1]], text, flags=re.M)


def export_graphviz(decision_tree: BaseDecisionTree, out_file: Any = None, **options: Any) -> Any:
    """As `sklearn.tree.export_graphviz`."""
    export, given, _ = _prepare("export_graphviz", decision_tree, options)
    text = _NO_THRESHOLD.sub("", export(**given))
    if out_file is None:
        return text
    if isinstance(out_file, str | Path):
        Path(out_file).write_text(text, encoding="utf-8")
    else:
        out_file.write(text)
    return None


def plot_tree(decision_tree: BaseDecisionTree, **options: Any) -> list[Any]:
    """As `sklearn.tree.plot_tree`."""
    import matplotlib

    export, given, _ = _prepare("plot_tree", decision_tree, options)
    # A dollar sign in a column or category is text.
    has_names = isinstance(decision_tree, BaseDecisionTree) and decision_tree.tree_.schema
    with matplotlib.rc_context({"text.parse_math": False} if has_names else {}):
        boxes = export(**given)
    for box in boxes:
        box.set_text(_NO_THRESHOLD.sub("", box.get_text()))
    return boxes
