"""One tree of any model, with the names and words that every text and picture of it uses."""

import heapq
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gputree.estimators.base import BaseDecisionTree
from gputree.estimators.boosting_base import BaseBoosting
from gputree.estimators.classic_base import BaseClassicTree
from gputree.estimators.common import TableEstimator, classes_of
from gputree.estimators.features import checked_names
from gputree.estimators.features import feature_names as own_names
from gputree.estimators.forest_base import BaseForest
from gputree.estimators.parameters import is_int
from gputree.rules.conditions import Branching, Wording, printable
from gputree.tables.codings import FLOATS
from gputree.tree import Tree

_FADING = 0.6  # per level, so that the top of a tree is not one long chain


def check_model(model: Any) -> None:
    if not isinstance(model, TableEstimator):
        raise TypeError(f"This takes one of gputree's models. Got {type(model).__name__}.")
    check_is_fitted(model)


def check_count(name: str, value: Any, least: int = 0) -> None:
    if value is not None and not is_int(value, least):
        raise ValueError(f"{name} must be an int of at least {least}. Got {value!r}.")


def has_rules(model: Any) -> bool:
    return isinstance(model, BaseClassicTree) and model._books[0] is not None


def count_trees(model: Any) -> int:
    if isinstance(model, BaseDecisionTree):
        return 1
    if isinstance(model, BaseClassicTree):
        return len(model._trees)
    return len(model) if isinstance(model, BaseForest) else len(model._grove)


def tree_number(model: Any, number: Any) -> int:
    """The one that the user asked for, or the only one."""
    check_model(model)
    count = count_trees(model)
    if number is None and count > 1:
        raise ValueError(f"The model has {count:,} trees. Choose one with tree=0, tree=1, ...")
    if number is not None and not is_int(number, 0, count - 1):
        raise ValueError(f"tree must be an int from 0 to {count - 1}. Got {number!r}.")
    return int(number or 0)


def tree_of(model: Any, number: int) -> Tree:
    if isinstance(model, BaseForest):
        return model._forest.tree(number)
    if isinstance(model, BaseBoosting):
        return model._grove.bare_tree(number)
    return model._trees[number] if isinstance(model, BaseClassicTree) else model.tree_


def used_features(model: Any) -> np.ndarray:
    if isinstance(model, BaseForest | BaseBoosting):
        return (model._forest.grove if isinstance(model, BaseForest) else model._grove).is_used
    return model._is_used if isinstance(model, BaseClassicTree) else model.tree_.is_used


class View(Branching):
    def __init__(
        self, model: Any, number: int | None, feature_names: Any = None, class_names: Any = None
    ) -> None:
        own = tree_number(model, number)
        if number is None and has_rules(model):
            raise ValueError(
                "The model predicts by rules: see export_rules. For their tree, pass tree=0."
            )
        super().__init__(tree_of(model, own))
        self.model, self.is_boosted = model, isinstance(model, BaseBoosting)
        names = checked_names("feature_names", feature_names, own_names(model))
        self.wording = Wording(names, self.tree.schema)
        classes = classes_of(model) if is_classifier(model) and not self.is_boosted else []
        self.classes = [list(map(str, labels)) for labels in classes]
        if len(classes) == 1:
            self.classes = [checked_names("class_names", class_names, classes[0])]
        elif not (class_names is None or isinstance(class_names, bool)):
            raise ValueError("class_names needs a tree that predicts one class for each row.")
        self.measure = "entropy" if self.tree.branches else getattr(model, "criterion", "")

    @cached_property
    def depths(self) -> np.ndarray:
        return self.tree.compute_node_depths() - 1

    @cached_property
    def labels(self) -> np.ndarray:
        """`[node, output]`: the class that each node would predict."""
        if isinstance(self.model, BaseClassicTree):
            return self.model.classes_of_shares(self.tree.value[:, 0, : len(self.classes[0])])[
                :, None
            ]
        return self.tree.best_class

    @cached_property
    def _is_unusual(self) -> np.ndarray:
        """[feature]: whether any split sends its missing values to the lighter side."""
        tree, splits = self.tree, np.flatnonzero(self.tree.feature >= 0)
        weights = tree.weighted_n_node_samples
        is_heavier = weights[splits + 1] > weights[tree.children_right[splits]]
        odd = splits[(is_heavier != (tree.missing_go_to_left[splits] != 0)) | self.is_boosted]
        return np.bincount(tree.feature[odd], minlength=tree.n_features) > 0

    def words(self, nodes: Any) -> list[str]:
        """The conditions that lead to them. They omit missing values that follow the weight."""
        tree, nodes = self.tree, np.asarray(nodes)
        parents, words = tree.parents[nodes], np.full(len(nodes), "all rows", object)
        is_ordered = np.array([own.categories is None for own in tree.schema or [FLOATS]])
        is_cut = (nodes > 0) & np.isfinite(tree.nodes.routes["threshold"][parents])
        is_cut[is_cut] = is_ordered[tree.feature[parents[is_cut]] * bool(tree.schema)]
        words[is_cut] = self._sides_of_cuts(nodes[is_cut], parents[is_cut])
        places = np.flatnonzero(~is_cut & (nodes > 0))
        _, firsts, turns = np.unique(self.likeness(nodes[places]), True, True)
        conditions = map(self.condition, nodes[places[firsts]].tolist())
        texts = [self.wording(own, self._is_unusual.item(own.feature)) for own in conditions]
        words[places] = np.array(texts, object)[turns]
        return words.tolist()

    def _sides_of_cuts(self, nodes: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Most of a large tree's conditions, so these are worded together."""
        tree, wording, is_right = self.tree, self.wording, nodes != parents + 1
        splits, owners = np.unique(parents, return_inverse=True)
        features, thresholds = tree.feature[splits], tree.nodes.routes["threshold"][splits]
        cuts = np.array(wording.cuts(features.tolist(), thresholds.tolist()), object)
        used, turns = np.unique(features, return_inverse=True)
        signs = np.array([f" {wording.at_most} ", f" {wording.above} "], object)
        names = np.array([printable(wording.names[own]) for own in used.tolist()], object)
        words = (names[:, None] + signs)[turns[owners], is_right * 1] + cuts[owners]
        if not tree.branches:
            takes_missing = is_right != tree.missing_go_to_left[parents]
            words[takes_missing & self._is_unusual[features[owners]]] += " or missing"
        return words

    def predictions(self, nodes: Any, number_format: str = ".6g") -> list[str]:
        if self.classes:
            outputs = [
                np.array(list(map(printable, names)), object)[labels].tolist()
                for names, labels in zip(self.classes, self.labels[nodes].T, strict=True)
            ]
        else:
            shape = "+" * self.is_boosted + number_format
            outputs = [
                [format(value, shape) if value == value else "" for value in own]
                for own in self.tree.value[nodes, :, 0].T.tolist()
            ]
        return outputs[0] if len(outputs) == 1 else list(map(", ".join, zip(*outputs, strict=True)))

    def summaries(self, nodes: Any) -> list[str]:
        """Each node's prediction, how sure that is, and its size."""
        tree, predictions = self.tree, self.predictions(nodes)
        if self.is_boosted:
            return predictions
        sizes = tree.n_node_samples[nodes]
        facts = [f"{size:,} row{'s' * (size != 1)}" for size in sizes.tolist()]
        if len(self.classes) == 1:
            shares = tree.value[nodes, 0, self.labels[nodes, 0]]
            is_count = (sizes == tree.weighted_n_node_samples[nodes].round(6)) | (shares == 1)
            is_count |= bool(tree.branches)  # whose sizes are weights
            facts = [
                f"{share:.0%} of {'' if counts else 'the weight of '}{fact}"
                for share, counts, fact in zip(shares.tolist(), is_count, facts, strict=True)
            ]
        return [f"{own} ({fact})" for own, fact in zip(predictions, facts, strict=True)]

    def down_to(self, max_depth: int | None) -> np.ndarray:
        """The nodes of at most that depth."""
        return np.flatnonzero(self.depths <= (np.inf if max_depth is None else max_depth))

    def top(
        self, max_depth: int | None, most_leaves: int, most_children: int
    ) -> dict[int, list[int]]:
        """The shown children of each shown node, depth first. Heavy, high splits open first."""
        weights, depths = self.tree.weighted_n_node_samples, self.depths
        order = depths if self.is_boosted else -weights * _FADING**depths
        shown, waiting, n_leaves = {0: list[int]()}, [(0.0, 0)], 1
        while waiting and n_leaves < most_leaves:
            node = heapq.heappop(waiting)[1]
            if max_depth is None or depths[node] < max_depth:
                children = sorted(self.children(node), key=order.item)[:most_children]
                shown[node], n_leaves = sorted(children), n_leaves + max(0, len(children) - 1)
                for child in children:
                    shown[child] = []
                    heapq.heappush(waiting, (order.item(child), child))
        return dict(sorted(shown.items()))
