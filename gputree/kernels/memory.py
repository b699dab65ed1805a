"""GPU memory as kernels take it, and the copying of small arrays to it."""

import math
from typing import Any

import numpy as np

from gputree.kernels.runtime import cupy


class Buffer:
    """A C-ordered GPU array of any dtype, records included, which CuPy's own cannot hold."""

    __slots__ = "bytes", "dtype", "held", "shape", "words"

    def __init__(self, shape: Any, dtype: Any, content: Any = None) -> None:
        """With `content`, it lies in that CuPy array's memory."""
        self.shape = tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)
        self.dtype, count = np.dtype(dtype), math.prod(self.shape)
        self.held: Any = None  # other memory, which its content points to
        size, steps = self.dtype.itemsize, [self.dtype.itemsize]
        self.bytes = cupy.empty(count * size, np.uint8) if content is None else content
        for length in self.shape[:0:-1]:
            steps.insert(0, steps[0] * length)
        # Numba passes an array as these parameters. The zeros are an owner, which it has none of.
        self.words = 0, 0, count, size, self.bytes.data.ptr, *self.shape, *steps

    def __len__(self) -> int:
        return self.shape[0]

    def get(self) -> np.ndarray:
        """Wait for the stream, and copy to the host."""
        return self.bytes.get().view(self.dtype).reshape(self.shape)


def zeros(shape: Any, dtype: Any) -> Buffer:
    """Also for records that are copied whole, though only some of their fields are written."""
    buffer = Buffer(shape, dtype)
    buffer.bytes.data.memset_async(0, buffer.bytes.size)
    return buffer


def upload(array: np.ndarray) -> Buffer:
    """It does not wait for the stream: the driver first copies `array` to memory of its own."""
    buffer, array = Buffer(array.shape, array.dtype), np.ascontiguousarray(array)
    buffer.bytes.data.copy_from_host_async(array.ctypes.data, array.nbytes)
    return buffer


def upload_all(value: Any) -> Any:
    """Host arrays within nested tuples, as a kernel argument."""
    if isinstance(value, tuple):
        return type(value)(*map(upload_all, value))
    return upload(value) if isinstance(value, np.ndarray) else value
