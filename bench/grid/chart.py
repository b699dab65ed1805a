"""The grid's ratios as dots: a row for each shape, and a colour for each model."""

from bench.grid.cells import MODELS
from bench.grid.shapes import SHAPES

_PANELS = (
    ("fit", "scikit_learn", "fit, against scikit-learn", 2),
    ("fit", "fastest", "fit, against the fastest peer", 1),
    ("predict", "fastest", "predict, against the fastest peer", 1),
)
_TICKS = 0.5, 1, 2, 5, 10, 30, 100


def draw(results, path):
    from matplotlib.figure import Figure

    figure, rows = Figure((10, 4.8), layout="constrained"), list(SHAPES)
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, (job, ratio, title, aim) in zip(panels, _PANELS, strict=True):
        for turn, model in enumerate(MODELS):
            own = [each for each in results if (each.job, each.model) == (job, model)]
            places = [rows.index(each.shape) + (turn - len(MODELS) // 2) / 16 for each in own]
            ratios = [getattr(each, ratio) for each in own]
            axes.scatter(ratios, places, 16, marker="osv^DP*Xh"[turn], label=model, zorder=2)
        axes.axvline(aim, color="black", linewidth=0.8)
        axes.set(xscale="log", title=title, xlabel="times as fast; the line is the aim")
        axes.set_xticks(_TICKS, map(str, _TICKS))
        axes.minorticks_off()
        axes.grid(color="0.9")
    panels[0].set_yticks(range(len(rows)), rows)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=9)
    figure.savefig(path, dpi=110)
