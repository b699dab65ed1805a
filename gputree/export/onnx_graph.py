"""A model as an ONNX graph, in doubles throughout."""

from typing import Any

import numpy as np

from gputree.estimators.classic_base import BaseClassicTree
from gputree.estimators.features import feature_names
from gputree.export.sums import Sums, sums_of
from gputree.export.view import check_model
from gputree.extras import optional
from gputree.tables.codings import Coding, Schema, would_round
from gputree.tree import Tree

_ML, _OPSETS, _IR_VERSION = "ai.onnx.ml", {"": 21, "ai.onnx.ml": 5}, 10
_AT_MOST, _MEMBER = 0, 6  # of a TreeEnsemble's node modes


class _Graph:
    def __init__(self) -> None:
        self.onnx = optional("onnx", "onnx")
        self.nodes, self.constants, self.inputs, self.outputs = (list[Any]() for _ in range(4))

    def tensor(self, values: Any, name: str | None = None) -> Any:
        return self.onnx.numpy_helper.from_array(np.asarray(values), name)

    def add(self, operation: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        """Operands are names, or arrays. Returns the result's name."""
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                self.constants.append(
                    self.tensor(operand, f"gputree/constant{len(self.constants)}")
                )
            names.append(operand if isinstance(operand, str) else self.constants[-1].name)
        result = f"gputree/{operation}{len(self.nodes)}"
        self.nodes.append(
            self.onnx.helper.make_node(operation, names, [result], domain=domain, **attributes)
        )
        return result

    def _described(self, name: str, dtype: Any, *shape: int) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, kind, ["rows", *shape])

    def take(self, name: str, dtype: Any, *shape: int) -> str:
        self.inputs.append(self._described(name, dtype, *shape))
        return name

    def give(self, result: str, name: str, dtype: Any, *shape: int) -> None:
        while any(name == given.name for given in self.inputs):
            name += "_"
        self.nodes.append(self.onnx.helper.make_node("Identity", [result], [name]))
        self.outputs.append(self._described(name, dtype, *shape))

    def model(self, name: str) -> Any:
        helper = self.onnx.helper
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="gputree"
        )


def _column(graph: _Graph, name: str, coding: Coding) -> str:
    categories = coding.categories
    if (
        coding.dtype.kind in "mM"
        or coding.levels is not None
        or (categories is not None and would_round(categories))
    ):
        raise ValueError(
            f"{name!r} holds times or very large integers, which ONNX's doubles cannot."
        )
    is_text = categories is not None and categories.dtype == object
    given = graph.take(name, object if is_text else np.float64)
    if categories is None or not coding.changes_numbers:
        return given
    keys = graph.tensor(categories if is_text else categories.astype(float))
    numbers, missing = graph.tensor(np.arange(len(categories), dtype=float)), graph.tensor([np.nan])
    return graph.add(
        "LabelEncoder",
        given,
        domain=_ML,
        keys_tensor=keys,
        values_tensor=numbers,
        default_tensor=missing,
    )


def _table(
    graph: _Graph, names: list[str], schema: Schema, trees: list[Tree]
) -> tuple[str, np.ndarray]:
    """The matrix that the trees read, and each feature's column in it."""
    if not any(coding.changes_numbers for coding in schema):
        return graph.take("X", np.float64, len(names)), np.arange(len(names))
    is_used = np.any([tree.is_used for tree in trees], axis=0)
    if not is_used.any():
        raise ValueError("The model reads no column, so an ONNX graph could not count its rows.")
    columns = [
        _column(graph, names[feature], schema[feature]) for feature in np.flatnonzero(is_used)
    ]
    return graph.add(
        "Concat", *(graph.add("Unsqueeze", own, [1]) for own in columns), axis=1
    ), np.cumsum(is_used) - 1


def _ensemble(
    graph: _Graph,
    table: str,
    columns: np.ndarray,
    trees: list[Tree],
    amounts: list[np.ndarray],
    targets: list[int],
) -> str:
    """Each tree adds its `amounts[node]` to its target."""
    fields: dict[str, list] = {}
    n_splits = n_leaves = 0
    for tree, own, target in zip(trees, amounts, targets, strict=True):
        routes = tree.nodes.routes
        missing_left = tree.missing_go_to_left != 0
        is_leaf = tree.feature < 0
        splits = np.flatnonzero(~is_leaf)
        numbers = (
            np.where(is_leaf, n_leaves + np.cumsum(is_leaf), n_splits + np.cumsum(~is_leaf)) - 1
        )
        yes, no, thresholds = splits + 1, routes["right"][splits], routes["threshold"][splits]
        features, members = columns[routes["feature"][splits]], np.zeros(0)
        if not len(splits):  # a tree needs a split, so this one leads to its leaf both ways
            splits = yes = no = features = np.zeros(1, int)
            thresholds = np.zeros(1)
        is_subset = np.isnan(thresholds)
        turned = is_subset & missing_left[splits]
        yes, no = np.where(turned, no, yes), np.where(turned, yes, no)
        if is_subset.any():
            members = np.insert(
                tree.subsets.categories.astype(float),
                tree.subsets.starts[splits[is_subset] + 1],
                np.nan,
            )
        part = {
            "tree_roots": [n_splits],
            "nodes_featureids": features,
            "nodes_truenodeids": numbers[yes],
            "nodes_trueleafs": is_leaf[yes],
            "nodes_falsenodeids": numbers[no],
            "nodes_falseleafs": is_leaf[no],
            "nodes_missing_value_tracks_true": missing_left[splits] & ~is_subset,
            "leaf_targetids": np.full(is_leaf.sum(), target),
            "nodes_modes": np.where(is_subset, _MEMBER, _AT_MOST).astype(np.uint8),
            "nodes_splits": np.where(is_subset, 0.0, thresholds),
            "membership_values": members,
            "leaf_weights": own[is_leaf].astype(float),
        }
        for name, values in part.items():
            fields.setdefault(name, []).append(values)
        n_splits, n_leaves = n_splits + len(splits), n_leaves + tree.n_leaves
    tensors = "nodes_modes", "nodes_splits", "membership_values", "leaf_weights"
    attributes = {
        name: graph.tensor(values) if name in tensors else values.astype(int).tolist()
        for name, parts in fields.items()
        if len(values := np.concatenate(parts))
    }
    return graph.add("TreeEnsemble", table, domain=_ML, n_targets=max(targets) + 1, **attributes)


def _totals(graph: _Graph, table: str, columns: np.ndarray, sums: Sums) -> str:
    """`[row, channel]`."""
    trees, values = sums.trees, [tree.value[:, 0] for tree in sums.trees]
    if sums.channels or len(sums.base) == 1:
        added = _ensemble(
            graph,
            table,
            columns,
            trees,
            [own[:, 0] for own in values],
            sums.channels or [0] * len(trees),
        )
        return graph.add("Div", graph.add("Add", added, sums.base), [float(sums.divisor)])
    # Classes often tie, so their shares are looked up and added in the order of the trees.
    is_leaf = np.concatenate([tree.feature < 0 for tree in trees])
    numbers = np.split(np.cumsum(is_leaf) - 1, np.cumsum([tree.node_count for tree in trees])[:-1])
    leaves = _ensemble(graph, table, columns, trees, numbers, list(range(len(trees))))
    leaves = graph.add("Cast", leaves, to=graph.onnx.TensorProto.INT64)
    running = graph.add("CumSum", graph.add("Gather", np.concatenate(values)[is_leaf], leaves), 1)
    return graph.add(
        "Div", graph.add("Gather", running, len(trees) - 1, axis=1), [float(sums.divisor)]
    )


def to_onnx(model: Any) -> Any:
    """An `onnx.ModelProto` that gives `prediction`, or `label` and `probabilities`.

    Its input is a matrix `X` of doubles. If the model has categories, it is instead one input for
    each column that the trees read, under the column's name: text, or doubles.
    """
    check_model(model)
    if isinstance(model, BaseClassicTree):
        raise ValueError(
            "ID3, C4.5 and C5.0 send a row with a missing value down every branch in fractions, or "
            "predict by rules, and ONNX's trees can do neither. See export_sql."
        )
    sums, graph = sums_of(model, "to_onnx"), _Graph()
    totals = _totals(
        graph, *_table(graph, feature_names(model), sums.trees[0].schema, sums.trees), sums
    )
    if sums.classes is None:
        values = graph.add("Exp", totals) if sums.is_log else totals
        graph.give(graph.add("Squeeze", values, [1]), "prediction", np.float64)
        return graph.model(type(model).__name__)
    classes = sums.classes.astype(object) if sums.classes.dtype.kind in "OUT" else sums.classes
    if classes.dtype.kind not in "biufO":
        raise ValueError(f"ONNX cannot hold classes of the type {classes.dtype}.")
    if sums.is_log and len(sums.base) == 1:
        totals = graph.add("Mul", totals, [0.0, 1.0][: len(classes)])
    winners = graph.add("ArgMax", totals, axis=1, keepdims=0)
    graph.give(graph.add("Gather", classes, winners), "label", classes.dtype)
    shares = graph.add("Softmax", totals, axis=1) if sums.is_log else totals
    graph.give(shares, "probabilities", np.float64, len(classes))
    return graph.model(type(model).__name__)
