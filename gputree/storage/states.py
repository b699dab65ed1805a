"""An object's pickled state as JSON and array bytes, and back. Only gputree's own classes are made.

A JSON object has one key, which names the kind of value. Everything else stands for itself.
"""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.utils import Bunch

import gputree
from gputree.estimators.common import TableEstimator, defaults_of
from gputree.forests.forest import Forest
from gputree.grove import Grove
from gputree.rules.book import RuleBook
from gputree.tree import Tree

_ESTIMATORS = [name for name in dir(gputree) if name.endswith(("Classifier", "Regressor"))]
_PARTS = Tree, Grove, Forest  # they take only the fields that they know
_CLASSES = {kind.__name__: kind for kind in (*_PARTS, RuleBook)}
_CLASSES |= {name: getattr(gputree, name) for name in _ESTIMATORS}
_PLAIN_KINDS = "biufmMSU"


class Encoder:
    def __init__(self) -> None:
        self.parts: list[Any] = []
        self._size = 0

    def model(self, model: Any) -> Any:
        """A parameter that only a pickle could hold steered the fit, and is of no use after it."""
        state = dict(sorted(model.__getstate__().items()))
        for name, default in defaults_of(model).items():
            if hasattr(state[name], "to_list"):  # an Index or a Series
                state[name] = state[name].to_list()
            try:
                Encoder().value(state[name])
            except TypeError:
                warnings.warn(f"{name}={state[name]!r} is saved as its default.", stacklevel=3)
                state[name] = default
        if "_scored_by" in state and callable(state["_scored_by"][1]):
            state["_scored_by"] = ()
        state.pop("_metadata_request", None)
        return self._object(model, state)

    def _object(self, value: Any, state: dict) -> Any:
        if _CLASSES.get(type(value).__name__) is not type(value):
            raise TypeError(f"Only pickle can store a {type(value).__name__}.")
        return {"object": [type(value).__name__, self.value(state)]}

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.names:
            return {"records": [[name, self._array(array[name])] for name in array.dtype.names]}
        if array.dtype.kind not in _PLAIN_KINDS:
            return {"objects": self.value(array.tolist())}
        little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        start, padding = self._size, bytes(-little.nbytes % 8)
        self.parts += [little.reshape(-1).view(np.uint8), padding]
        self._size += little.nbytes + len(padding)
        return {"array": [little.dtype.str, array.shape, start]}

    def value(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, np.generic) and not isinstance(value, str):
            return {"scalar": self._array(np.asarray(value))}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, np.dtype):
            return {"dtype": value.str}
        if isinstance(value, list):
            return list(map(self.value, value))
        if isinstance(value, tuple | set | range):
            return {"tuple": list(map(self.value, value))}
        if isinstance(value, dict):
            pairs = [[self.value(key), self.value(own)] for key, own in value.items()]
            return {"bunch" if isinstance(value, Bunch) else "dict": pairs}
        if isinstance(value, np.random.RandomState):
            return {"random": self.value(value.get_state())}
        if isinstance(value, TableEstimator):
            return self.model(value)
        return self._object(value, value.__getstate__() if type(value).__name__ in _CLASSES else {})


class Decoder:
    def __init__(self, data: np.ndarray) -> None:
        self._data, self._end = data, 0

    def value(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return list(map(self.value, stored))
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        return getattr(self, f"_read_{kind}")(content)

    def _read_array(self, content: list) -> np.ndarray:
        """Arrays follow each other, so together they are no larger than the file."""
        dtype, shape, start = np.dtype(str(content[0])), content[1], content[2]
        stop = start + math.prod(map(int, shape)) * dtype.itemsize
        if (
            dtype.kind not in _PLAIN_KINDS
            or start % 8
            or not self._end <= start <= stop <= len(self._data)
        ):
            raise ValueError("an array lies outside its place")
        self._end = stop
        return (
            self._data[start:stop]
            .view(dtype)
            .reshape(shape)
            .astype(dtype.newbyteorder("="), copy=False)
        )

    def _read_records(self, content: list) -> np.ndarray:
        fields = {name: self.value(stored) for name, stored in content}
        dtype = np.dtype([(name, own.dtype) for name, own in fields.items()], align=True)
        return np.rec.fromarrays(list(fields.values()), dtype).view(dtype, np.ndarray)

    def _read_objects(self, content: list) -> np.ndarray:
        return np.array(self.value(content), object)

    def _read_scalar(self, content: Any) -> Any:
        return self.value(content)[()]

    def _read_float(self, content: str) -> float:
        return float(content)

    def _read_dtype(self, content: str) -> np.dtype:
        return np.dtype(str(content))

    def _read_tuple(self, content: list) -> tuple:
        return tuple(self.value(content))

    def _read_dict(self, content: list) -> dict:
        return dict(self.value(content))

    def _read_bunch(self, content: list) -> Bunch:
        return Bunch(**self._read_dict(content))

    def _read_random(self, content: Any) -> np.random.RandomState:
        random, state = np.random.RandomState(), self.value(content)
        if not 0 <= state[2] <= len(state[1]):
            raise ValueError("a random state's position lies outside it")
        random.set_state(state)
        return random

    def _read_object(self, content: list) -> Any:
        kind, state = _CLASSES[content[0]], self.value(content[1])
        made: Any = object.__new__(kind)
        if kind not in _PARTS and any(
            hasattr(getattr(kind, name, None), "__get__") for name in state
        ):
            raise ValueError(f"a {kind.__name__} would hide one of its methods")
        made.__setstate__(state)
        return made
