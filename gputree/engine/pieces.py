"""Cutting nodes into pieces of bounded size, so that threads or blocks can share a large one."""

import numpy as np

from gputree.engine.records import PIECE


def cut_into_pieces(nodes: np.ndarray, part_rows: int) -> np.ndarray:
    """Lay the nodes end to end, and cut every `part_rows` entries and between nodes."""
    ends = np.cumsum(nodes["size"])
    begins = ends - nodes["size"]
    first_part = begins // part_rows
    counts = (ends - 1) // part_rows - first_part + 1
    node = np.repeat(np.arange(len(nodes)), counts)
    part = np.arange(len(node)) + (first_part - starts_of(counts))[node]
    shift = (nodes["start"] - begins)[node]
    pieces = np.empty(len(node), PIECE)
    pieces["node"], pieces["part"] = node, part
    pieces["start"] = np.maximum(part * part_rows, begins[node]) + shift
    pieces["stop"] = np.minimum((part + 1) * part_rows, ends[node]) + shift
    return pieces


def first_pieces(pieces: np.ndarray) -> np.ndarray:
    """The index of each node's first piece."""
    return np.searchsorted(pieces["node"], np.arange(pieces["node"][-1] + 1))


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each of some runs starts when they are laid end to end."""
    return np.cumsum(sizes, axis=0) - sizes


def positions_in(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Every position of some runs, one run after another."""
    return np.repeat(starts - starts_of(sizes), sizes) + np.arange(sizes.sum())
