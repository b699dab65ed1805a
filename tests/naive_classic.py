"""C4.5 and ID3 as the books tell them: recursive, in floats, and slow."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np


@dataclass
class Node:
    weights: np.ndarray  # by class
    feature: int = -1
    threshold: float = math.nan
    children: dict = field(default_factory=dict)  # by category, or by whether a value is above


def entropy(weights):
    shares = weights[weights > 0] / weights.sum()
    return -(shares @ np.log2(shares))


def expected_errors(weights, level=0.25, is_rule=False):
    """A leaf predicts its largest class, and a rule its first."""
    n, errors = weights.sum(), weights[1:].sum() if is_rule else wrong(weights)

    def upper(errors):
        if errors + 0.5 >= n:
            return max(n, errors)
        z, f = NormalDist().inv_cdf(1 - level), (errors + 0.5) / n
        root = math.sqrt(f / n - f * f / n + z * z / (4 * n * n))
        return n * (f + z * z / (2 * n) + z * root) / (1 + z * z / n)

    none = n * (1 - level ** (1 / n))
    return upper(errors) if errors >= 1 else none + errors * (upper(1) - none)


class Learner:
    """A node's rows are a weight for every row of the table, most of them zero."""

    def __init__(self, X, y, is_nominal, min_cases=2, is_id3=False):
        self.X, self.y, self.is_nominal, self.is_id3 = X, y, is_nominal, is_id3
        self.least = 1e-9 if is_id3 else min_cases - 1e-6

    def by_class(self, weights):
        return np.bincount(self.y, weights, self.y.max() + 1)

    def branches(self, node, weights, shares_missing=True):
        values = self.X[:, node.feature]
        is_missing = np.isnan(values)
        keys = (
            values
            if math.isnan(node.threshold)
            else np.where(is_missing, np.nan, values > node.threshold)
        )
        keys = np.where(is_missing, np.inf, keys) if self.is_id3 else keys
        own = {key: weights * (keys == key) for key in np.unique(keys[weights > 0]) if key == key}
        known = sum(part.sum() for part in own.values())
        shared = weights * np.isnan(keys) * shares_missing
        return {key: part + shared * part.sum() / known for key, part in own.items()}

    def rate(self, node, weights, least):
        """A test's gain and split information, or None."""
        parts = [self.by_class(own) for own in self.branches(node, weights, False).values()]
        if sum(part.sum() >= least for part in parts) < 2:
            return None
        sizes, total = np.sum(parts, axis=1), weights.sum()
        gain = sizes.sum() * entropy(sum(parts)) - sizes @ list(map(entropy, parts))
        return gain / total, entropy(np.append(sizes, total - sizes.sum()))

    def best_test(self, feature, weights):
        """Its node, gain and gain ratio, or None."""
        values, node = self.X[:, feature], Node(self.by_class(weights), feature)
        if self.is_nominal[feature]:
            rated = self.rate(node, weights, self.least)
            return rated and (node, rated[0], rated[0] / rated[1])
        is_known = (weights > 0) & ~np.isnan(values)
        side = min(25, 0.1 * weights[is_known].sum() / len(node.weights)) - 1e-6
        distinct, cuts = np.unique(values[is_known]), []
        for middle in distinct[:-1] / 2 + distinct[1:] / 2:
            cut = Node(node.weights, feature, values[values <= middle].max())
            cuts += (
                [(cut, *rated)] if (rated := self.rate(cut, weights, max(side, self.least))) else []
            )
        if not cuts:
            return None
        cut, gain, spread = max(cuts, key=lambda each: round(each[1], 10))
        gain -= math.log2(len(cuts)) / weights.sum()
        return (cut, gain, gain / spread) if gain > 1e-6 else None

    def grow(self, weights):
        leaf = Node(self.by_class(weights))
        if weights.sum() - leaf.weights.max() < 1e-6:
            return leaf
        tests = [test for f in range(self.X.shape[1]) if (test := self.best_test(f, weights))]
        node, best = leaf, -1 if self.is_id3 else 0
        average = np.mean([gain for _, gain, _ in tests] or 0)
        for test, gain, ratio in tests:
            worth = gain if self.is_id3 else ratio * (gain >= average - 1e-3)
            node, best = (test, worth) if worth > best + 1e-6 else (node, best)
        if node is not leaf:
            node.children = {
                key: self.grow(own) for key, own in self.branches(node, weights).items()
            }
        is_idle = leaf_sum(node, wrong) >= wrong(leaf.weights) - 1e-3
        return leaf if is_idle and not self.is_id3 else node

    def refit(self, node, weights):
        """The same tests on other rows."""
        copy = Node(self.by_class(weights), node.feature, node.threshold)
        for key, own in self.branches(node, weights).items() if node.children else ():
            copy.children[key] = self.refit(node.children.get(key, Node(None)), own)
        return copy

    def prune(self, node, weights, raises=True):
        if not node.children:
            return node
        for key, own in self.branches(node, weights).items():
            node.children[key] = self.prune(node.children[key], own, raises)
        heaviest = max(node.children.values(), key=lambda child: round(child.weights.sum(), 8))
        raised = self.refit(heaviest if raises else Node(None), weights)
        as_tree, if_raised = leaf_sum(node, expected_errors), leaf_sum(raised, expected_errors)
        if expected_errors(node.weights) <= min(as_tree, if_raised) + 0.1:
            return Node(node.weights)
        return self.prune(raised, weights) if if_raised <= as_tree + 0.1 else node


def wrong(weights):
    return weights.sum() - weights.max()


def leaf_sum(node, measure):
    if not node.children:
        return measure(node.weights)
    return sum(leaf_sum(child, measure) for child in node.children.values())


def depth_first(node):
    yield node
    for child in node.children.values():
        yield from depth_first(child)


def shares(node, row):
    if not node.children:
        return node.weights / node.weights.sum()
    value = row[node.feature]
    key = (
        np.inf
        if math.isnan(value)
        else value
        if math.isnan(node.threshold)
        else value > node.threshold
    )
    if key in node.children:
        return shares(node.children[key], row)
    if not math.isnan(value):
        return shares(Node(node.weights), row)
    return (
        sum(c.weights.sum() * shares(c, row) for c in node.children.values()) / node.weights.sum()
    )
