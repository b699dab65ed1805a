"""A tree drawn by matplotlib. Lengths are in points, at a font size of `_FONT`, until the end."""

import textwrap
from typing import Any, NamedTuple

from gputree.export.boxes import Captions, cut_note, node_colours
from gputree.export.view import View, check_count
from gputree.extras import optional

_FONT, _PAD, _GAP, _DROP = 10.0, 4.0, 10.0, 16.0
_LINE = 1.25 * _FONT
_WRAP = 26
_LEAVES, _MOST_LEAVES, _MOST_CHILDREN = 12, 128, 12
_LARGEST_FONT, _WIDEST_INCHES = 14.0, 200
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # a dollar sign is text


class _Box(NamedTuple):
    condition: str
    caption: str
    width: float  # of the wider of the two


def _width_of(text: str) -> float:
    measure = optional("matplotlib.textpath", "plot").text_to_path.get_text_width_height_descent
    font = optional("matplotlib.font_manager", "plot").FontProperties(size=_FONT)
    # Hinting can widen small text.
    return 1.08 * max(measure(line, font, False)[0] for line in text.split("\n"))


def _boxes(view: View, shown: dict[int, list[int]], captions: Captions) -> dict[int, _Box]:
    boxes, nodes = {}, list(shown)
    for node, text, words in zip(
        nodes, captions.texts(view, nodes), view.words(nodes), strict=True
    ):
        if n_hidden := len(view.children(node)) - len(shown[node]):
            text += f"\n+{n_hidden:,} branches" if shown[node] else "\n…"
        caption = text.lstrip("\n") or " "
        condition = textwrap.fill(words, _WRAP, break_on_hyphens=False) if node else ""
        boxes[node] = _Box(
            condition, caption, max(_width_of(caption) + 2 * _PAD, _width_of(condition))
        )
    return boxes


def _centres(shown: dict[int, list[int]], boxes: dict[int, _Box]) -> dict[int, float]:
    """Each subtree is pushed left until it nearly touches its siblings at some level."""
    outlines, offsets = dict[int, list[tuple[float, float]]](), {0: 0.0}
    for node in reversed(shown):
        below, half = list[tuple[float, float]](), (boxes[node].width + _GAP) / 2
        for child in shown[node]:
            own = outlines.pop(child)
            levels = zip(below, own, strict=False)
            shift = offsets[child] = max(
                (left[1] - right[0] for left, right in levels), default=0.0
            )
            merged = [
                (below[level][0] if level < len(below) else low + shift, high + shift)
                for level, (low, high) in enumerate(own)
            ]
            below = merged + below[len(merged) :]
        middle = offsets[shown[node][-1]] / 2 if below else 0.0
        for child in shown[node]:
            offsets[child] -= middle
        outlines[node] = [(-half, half), *((low - middle, high - middle) for low, high in below)]
    centres = {0: -min(low for low, _ in outlines[0])}
    for node, children in shown.items():
        centres.update({child: centres[node] + offsets[child] for child in children})
    return centres


def _height_of(texts: list[str]) -> float:
    return _LINE * max(len(text.splitlines()) for text in texts)


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Any = None,
    tree: int | None = None,
) -> list[Any]:
    """Takes the arguments of `sklearn.tree.plot_tree`, and returns each shown node's box.

    Without `max_depth` it shows the heaviest nodes that fit a page. With no `ax` and no open
    figure, it makes a figure of the size that the tree needs.
    """
    check_count("max_depth", max_depth)
    view = View(decision_tree, tree, feature_names, class_names)
    captions = Captions(label, impurity, node_ids, proportion, precision).applied_to(view)
    view.wording = view.wording._replace(at_most="≤")
    shown = view.top(max_depth, _LEAVES if max_depth is None else _MOST_LEAVES, _MOST_CHILDREN)
    boxes, colours = _boxes(view, shown, captions), node_colours(view, fill_colors)
    centres, note = _centres(shown, boxes), cut_note(view, len(shown))

    # Each level has a rail, a row of conditions, and a row of boxes.
    rows, level, height = {}, [0], 0.0
    while level:
        top = height + _DROP / 2 + _height_of([boxes[node].condition for node in level]) + _PAD
        bottom = top + _height_of([boxes[node].caption for node in level]) + 2 * _PAD + _DROP / 2
        rows.update(dict.fromkeys(level, (height, top, bottom)))
        level, height = [child for node in level for child in shown[node]], bottom
    width = max(
        max(centres[node] + (boxes[node].width + _GAP) / 2 for node in shown), _width_of(note)
    )
    height += _LINE * bool(note)

    if ax is None:
        pyplot = optional("matplotlib.pyplot", "plot")
        inches = min((fontsize or _FONT) / _FONT / 72, _WIDEST_INCHES / max(width, height))
        if not pyplot.get_fignums():
            pyplot.figure(figsize=(width * inches, height * inches)).add_axes((0, 0, 1, 1))
        ax = pyplot.gca()
    ax.clear()
    ax.set_axis_off()
    room = ax.get_window_extent().size * 72 / ax.figure.dpi
    scale = fontsize / _FONT if fontsize else min(*(room / (width, height)), _LARGEST_FONT / _FONT)
    spare = (room[0] / scale - width) / 2
    ax.set(xlim=(-spare, width + spare), ylim=(room[1] / scale, 0))
    text = {"ha": "center", "fontsize": _FONT * scale, "linespacing": 1.1, **PLAIN}
    style = f"{'round' if rounded else 'square'},pad={_PAD / _FONT}"
    drawn, pen = [], {"color": "0.55", "linewidth": 0.8 * scale, "clip_on": False}
    for node, children in shown.items():
        x, (rail, top, bottom) = centres[node], rows[node]
        if children:
            ax.plot([x, x], [top + _PAD, bottom], **pen)
            ax.plot([centres[children[0]], centres[children[-1]]], [bottom, bottom], **pen)
        if node:
            above = top - _height_of([boxes[node].condition]) - _PAD / 2
            ax.plot([x, x], [rail, above], **pen)
            ax.text(x, top - _PAD / 2, boxes[node].condition, va="bottom", **text)
        fill = colours[node] if filled else "white"
        frame = {"boxstyle": style, "fc": fill, "ec": "0.3", "lw": 0.8 * scale}
        placed = {"va": "top", "bbox": frame, "annotation_clip": False}
        drawn.append(ax.annotate(boxes[node].caption, (x, top + _PAD), **placed, **text))
    if note:
        ax.text(width / 2, height, note, va="bottom", color="0.35", style="italic", **text)
    return drawn
