"""Decision trees from histograms, on NVIDIA GPUs and on any CPU."""

from gputree.devices import CudaMemoryError, CudaUnavailableError
from gputree.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = [
    "CudaMemoryError",
    "CudaUnavailableError",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
]
