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

__all__ = [
    "RPART",
    "BaseDecisionTree",
    "CudaMemoryError",
    "CudaUnavailableError",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
]
