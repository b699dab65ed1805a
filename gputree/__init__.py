"""Decision trees, forests and boosting from histograms, on NVIDIA GPUs and on any CPU."""

from gputree.devices import CudaMemoryError, CudaUnavailableError
from gputree.estimators.base import BaseDecisionTree
from gputree.estimators.boosting import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from gputree.estimators.classic import C45Classifier, C50Classifier, ID3Classifier
from gputree.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gputree.estimators.trees import (
    RPART,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from gputree.exports import export_graphviz, export_text, plot_tree
from gputree.rules.ruleset import Rule, RuleSet

__all__ = [
    "RPART",
    "BaseDecisionTree",
    "C45Classifier",
    "C50Classifier",
    "CudaMemoryError",
    "CudaUnavailableError",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "ID3Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Rule",
    "RuleSet",
    "export_graphviz",
    "export_text",
    "plot_tree",
]
