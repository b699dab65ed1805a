"""Decision trees from histograms, on NVIDIA GPUs and on any CPU."""

from gputree.devices import CudaMemoryError, CudaUnavailableError
from gputree.estimators.base import BaseDecisionTree
from gputree.estimators.trees import (
    RPART,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from gputree.exports import export_graphviz, export_text, plot_tree

__all__ = [
    "RPART",
    "BaseDecisionTree",
    "CudaMemoryError",
    "CudaUnavailableError",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "export_graphviz",
    "export_text",
    "plot_tree",
]
