"""From a batch's cuts between bins to its exact splits and its children's entries."""

from typing import NamedTuple

import numpy as np

from gputree.backend import Backend
from gputree.engine.pieces import cut_into_pieces, first_pieces, starts_of
from gputree.engine.records import EXTENT, NONE, WINDOW
from gputree.engine.windows import cut_between_bins, take_window
from gputree.jit import compiled


class Refined(NamedTuple):
    pieces: np.ndarray
    is_mixed: np.ndarray  # [node, side]: whether that window holds several values

    def only(self, kept: np.ndarray) -> "Refined":
        return Refined(pieces_of(self.pieces, kept), self.is_mixed[kept])


def pieces_of(pieces: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Those of the `kept` nodes, which are numbered anew."""
    pieces = pieces[kept[pieces["node"]]]
    pieces["node"] = starts_of(kept)[pieces["node"]]
    return pieces


def pieces_for(backend: Backend, nodes: np.ndarray) -> np.ndarray:
    return cut_into_pieces(nodes, backend.part_rows(int(nodes["size"].sum())))


def refine(
    backend: Backend, nodes: np.ndarray, cuts: np.ndarray, sides: np.ndarray, searches: bool
) -> Refined:
    """Give each cut its threshold. With `searches`, that may move inside a window."""
    pieces = pieces_for(backend, nodes)
    census = backend.mark(pieces, cuts, sides)
    sizes, lows, highs = by_node(census, pieces)
    is_mixed = lows < highs
    windows = np.zeros(np.count_nonzero(is_mixed) if searches else 0, WINDOW)
    if len(windows):
        windows["node"], windows["side"] = np.nonzero(is_mixed)
        windows["offset"], windows["size"] = starts_of(sizes[is_mixed]), sizes[is_mixed]
        offsets = window_offsets(census, pieces, sizes, is_mixed)
        windows = backend.refine(nodes, pieces, cuts, windows, offsets)
    _settle_cuts(cuts, lows, highs, windows)
    return Refined(pieces, is_mixed)


def by_node(census: np.ndarray, pieces: np.ndarray) -> list[np.ndarray]:
    """`[node, side]`: each window's size, lowest value and highest value."""
    merges, firsts = {"size": np.add, "low": np.minimum, "high": np.maximum}, first_pieces(pieces)
    return [merge.reduceat(census[field], firsts) for field, merge in merges.items()]


def window_offsets(
    census: np.ndarray, pieces: np.ndarray, sizes: np.ndarray, is_mixed: np.ndarray
) -> np.ndarray:
    """`[piece, side]`: where its entries go when the mixed windows are laid end to end."""
    starts, before = starts_of((sizes * is_mixed).ravel()).reshape(-1, 2), starts_of(census["size"])
    offsets = before + (starts - before[first_pieces(pieces)])[pieces["node"]]
    offsets[~is_mixed[pieces["node"]]] = NONE
    return offsets


@compiled
def _settle_cuts(
    cuts: np.ndarray, lows: np.ndarray, highs: np.ndarray, windows: np.ndarray
) -> None:
    for node, cut in enumerate(cuts):
        cut_between_bins(cut, highs[node, 0], lows[node, 1])
    for window in windows:
        take_window(cuts[window.node], window)


def partition(
    backend: Backend, nodes: np.ndarray, cuts: np.ndarray, pieces: np.ndarray
) -> np.ndarray:
    """Part each node's entries. Returns `extents[node, branch]`."""
    return merged_extents(backend.partition(nodes, pieces, cuts), first_pieces(pieces))


def merged_extents(extents: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """One for each run of them, along the first axis."""
    merged = np.empty((len(firsts), *extents.shape[1:]), EXTENT)
    for field in EXTENT.fields or ():
        merge = np.minimum if field == "low" else np.maximum
        merged[field] = merge.reduceat(extents[field], firsts)
    return merged
