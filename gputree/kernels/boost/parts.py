"""Nodes cut into parts of bounded size. Each block works out where its own part lies."""

from typing import NamedTuple

import numpy as np

from gputree.engine.arithmetic import count_below
from gputree.engine.records import Array
from gputree.kernels.launch import device_function
from gputree.kernels.memory import upload


class Parts(NamedTuple):
    nodes: Array
    ends: Array  # [node]: one past its last part
    part_rows: int


def cut_into_parts(nodes: np.ndarray, part_rows: int) -> tuple[Parts, int]:
    """Also returns how many there are."""
    ends = ((nodes["size"] + (part_rows - 1)) // part_rows).cumsum()
    return Parts(upload(nodes), upload(ends), part_rows), int(ends[-1])


@device_function
def locate(parts: Parts, number: int) -> tuple[int, int, int]:
    """A part's node, start and stop."""
    index = count_below(parts.ends, number + 1)
    node = parts.nodes[index]
    start = node.start + (number - (parts.ends[index - 1] if index else 0)) * parts.part_rows
    return index, start, min(start + parts.part_rows, node.start + node.size)
