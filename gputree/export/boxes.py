"""What a node's box says in a picture, and its colour."""

import colorsys
from typing import Any, NamedTuple

import numpy as np

from gputree.export.view import View, check_count
from gputree.extras import optional

# Okabe and Ito's colours, which people who are colour-blind can tell apart.
_PALETTE = "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#0072b2"
_MOST_SHARES = 8
_STRONGEST = 0.7  # of a colour, so that black text stays legible
MOST_LISTED = 4


def class_colours(count: int, given: Any = None) -> np.ndarray:
    """`[class, channel]`, from 0 to 1."""
    if given is not None:
        if len(given) != count:
            raise ValueError(f"fill_colors must have {count} colours. Got {len(given)}.")
        return optional("matplotlib.colors", "plot").to_rgba_array(given)[:, :3]
    if count > len(_PALETTE):
        return np.array([colorsys.hls_to_rgb(turn / count, 0.55, 0.75) for turn in range(count)])
    return np.array([list(bytes.fromhex(colour[1:])) for colour in _PALETTE[:count]]) / 255


def node_colours(view: View, fill_colors: Any = None) -> list[str]:
    """A class's colour is stronger the purer the node, and a value's the higher it is."""
    tree = view.tree
    if len(view.classes) == 1:
        count = len(view.classes[0])
        labels, even = view.labels[:, 0], 1 / max(2, count)
        strengths = (tree.value[np.arange(len(labels)), 0, labels] - even) / (1 - even)
        colours = class_colours(count, fill_colors)[labels]
    else:
        values = -tree.impurity if tree.n_outputs > 1 else tree.value[:, 0, 0] / 2
        low, high = np.nanmin(values), np.nanmax(values)
        strengths = np.nan_to_num((values - low) / ((high - low) or 1.0))
        colours = class_colours(1, fill_colors) if fill_colors else class_colours(2)[1:]
    strengths = _STRONGEST * (0.1 + 0.9 * np.clip(strengths, 0, 1))[:, None]
    packed = np.rint(255 * (1 - strengths * (1 - colours))).astype(int) @ [1 << 16, 1 << 8, 1]
    return list(map("#{:06x}".format, packed.tolist()))


class Captions(NamedTuple):
    """scikit-learn's options for what a box says."""

    label: str
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int

    def applied_to(self, view: View) -> "Captions":
        if self.label not in ("all", "root", "none"):
            raise ValueError(f"label must be 'all', 'root' or 'none'. Got {self.label!r}.")
        check_count("precision", self.precision)
        number_format = f".{self.precision + 3}g"
        view.wording = view.wording._replace(number_format=number_format, most_listed=MOST_LISTED)
        return self

    def texts(self, view: View, nodes: Any) -> list[str]:
        tree, digits, nodes = view.tree, self.precision, np.asarray(nodes)
        columns = [view.predictions(nodes, f".{digits + 1}g")]
        if self.node_ids:
            columns.insert(0, [f"#{node}" for node in nodes.tolist()])
        if not view.is_boosted:
            is_labelled = ((self.label == "all") | (self.label == "root") & (nodes == 0)).tolist()
            if len(view.classes) == 1:
                columns.append(_shares(view, nodes))
            if self.impurity:
                pairs = zip(is_labelled, tree.impurity[nodes].tolist(), strict=True)
                columns.append(
                    [f"{view.measure} = " * on + f"{own:.{digits}g}" for on, own in pairs]
                )
            columns.append(self._sizes(view, nodes, is_labelled))
        return ["\n".join(filter(None, lines)) for lines in zip(*columns, strict=True)]

    def _sizes(self, view: View, nodes: np.ndarray, is_labelled: list[bool]) -> list[str]:
        weights, sizes = view.tree.weighted_n_node_samples, view.tree.n_node_samples[nodes].tolist()
        shares = (weights[nodes] / weights[0]).tolist()
        percents = [f"{share:.0%}" if share >= 0.01 else "<1%" for share in shares]
        if self.proportion:
            return percents
        facts = zip(is_labelled, sizes, percents, strict=True)
        return [f"{'n = ' * on}{size:,}  {percent}" for on, size, percent in facts]


def _shares(view: View, nodes: np.ndarray) -> list[str]:
    shares = view.tree.value[nodes, 0, : len(view.classes[0])]
    if shares.shape[1] > _MOST_SHARES:
        shares = np.take_along_axis(shares, view.labels[nodes].astype(np.intp), axis=1)
    return ["  ".join([f"{one:.2f}".removeprefix("0") for one in own]) for own in shares.tolist()]


def cut_note(view: View, n_shown: int) -> str:
    whole = view.tree.node_count
    return f"The top {n_shown:,} of {whole:,} nodes" if n_shown < whole else ""
