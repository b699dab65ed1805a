"""Charts of a model: its decision regions, its importances and its pruning curve."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import is_classifier

from gputree import tables
from gputree.devices import to_host
from gputree.estimators.features import feature_names
from gputree.estimators.importances import importances_of
from gputree.estimators.parameters import is_int
from gputree.export.boxes import class_colours
from gputree.export.drawing import PLAIN
from gputree.export.view import check_count, check_model
from gputree.extras import optional
from gputree.rules.conditions import printable
from gputree.tables.columns import Column
from gputree.tables.reading import each_column

_STEPS, _MOST_CATEGORIES, _MOST_POINTS, _MOST_LEGEND = 250, 30, 2000, 12


def _axes(ax: Any) -> Any:
    return ax or optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


class _Axis:
    """One column's places on an axis. Any but floats takes the values of rows that have them."""

    def __init__(self, column: Column, is_nominal: bool) -> None:
        distinct, index = column.indexed()
        self.is_nominal, self.floats = is_nominal, None
        present, firsts, counts = np.unique(index, return_index=True, return_counts=True)
        present, firsts, counts = (own[present >= 0] for own in (present, firsts, counts))
        if not len(present):
            self.typical, self.places = 0, present
            return
        order = np.argsort(distinct[present])
        middle = order[np.searchsorted(counts[order].cumsum(), counts.sum() / 2)]
        self.typical = firsts[counts.argmax() if is_nominal else middle]
        if is_nominal:
            order = order[np.isin(order, np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])]
            by_number = np.full(len(distinct) + 1, np.nan)
            by_number[present[order]] = self.places = np.arange(len(order))
            self.points, self.labels = by_number[index], distinct[present[order]]
        else:
            order = order[np.isfinite(distinct[present[order]])]
            order = order[np.unique(np.linspace(0, len(order) - 1, _STEPS).astype(int))]
            self.places, self.points = distinct[present[order]], column.by_row().values
            self.points = np.ma.array(self.points, mask=index < 0)
            if distinct.dtype.kind == "f":
                margin = (self.places[-1] - self.places[0]) / 25 or 1.0
                self.places = self.floats = np.linspace(
                    self.places[0] - margin, self.places[-1] + margin, _STEPS
                )
        self.rows = np.resize(firsts[order], len(self.places))


def _grid(source: Any, axes: list[_Axis], chosen: list[int]) -> Any:
    """Every pair of two axes' places, with the other columns at their medians or modes."""
    turns = dict(
        zip(chosen, np.meshgrid(*(range(len(axes[own].places)) for own in chosen)), strict=True)
    )
    size, names, columns = turns[chosen[0]].size, tables.names_of(source), []
    for feature, axis in enumerate(axes):
        own = turns[feature].ravel() if feature in turns else None
        rows = np.full(size, axis.typical) if own is None else axis.rows[own]
        column = source[rows, feature] if names is None else source.get_column(names[feature])[rows]
        if own is not None and axis.floats is not None:
            column = axis.floats[own]
        columns.append(column)
    if names is None:
        return np.column_stack(columns)
    series = [
        nw.new_series(name, own, backend=source.implementation)
        if isinstance(own, np.ndarray)
        else nw.maybe_reset_index(own)
        for name, own in zip(names, columns, strict=True)
    ]
    return series[0].to_frame().with_columns(series[1:]).to_native()


def plot_regions(model: Any, X: Any, y: Any = None, *, columns: Any = None, ax: Any = None) -> Any:
    """The predictions over two columns, by default the most important, and with `y` the rows too.

    The other columns are held at their medians or modes in X. Returns the axes.
    """
    check_model(model)
    if getattr(model, "n_outputs_", 1) > 1 or model.n_features_in_ < 2:
        raise ValueError("plot_regions needs a model of one output and at least two columns.")
    names, source = feature_names(model), to_host(tables.accept(X))
    model.predict(nw.to_native(source[:1], pass_through=True))  # which checks the columns
    truth = None if y is None else np.asarray(to_host(y)).ravel()
    if truth is not None and len(truth) != source.shape[0]:
        raise ValueError(f"y has {len(truth):,} values, and X {source.shape[0]:,} rows.")
    if truth is not None and is_classifier(model) and not np.isin(truth, model.classes_).all():
        raise ValueError(f"y has values that are not among the classes {model.classes_}.")
    if columns is None:
        columns = sorted(np.argsort(-importances_of(model, X, y), kind="stable")[:2].tolist())
    chosen = [names.index(own) if own in names else own for own in columns]
    if len(set(chosen)) != 2 or not all(is_int(own, 0, len(names) - 1) for own in chosen):
        raise ValueError(f"columns must be two of {names}, by name or number. Got {columns!r}.")
    source = source.toarray() if hasattr(source, "toarray") else source
    is_nominal = np.zeros(len(names), bool) | (
        False if model.is_categorical_ is None else model.is_categorical_
    )
    axes = each_column(source, np.ones(len(names)), lambda f, own: _Axis(own, is_nominal[f]), None)
    across, up = (axes[own] for own in chosen)
    if not len(across.places) or not len(up.places):
        raise ValueError("One of the two columns has no values in X.")
    predicted = model.predict(_grid(source, axes, chosen)).reshape(len(up.places), -1)
    ax, colors = _axes(ax), optional("matplotlib.colors", "plot")
    if is_classifier(model):
        palette, count = class_colours(len(model.classes_)), len(model.classes_)
        predicted = np.searchsorted(model.classes_, predicted)
        scale = {"vmin": -0.5, "vmax": count - 0.5}
        truth = None if truth is None else np.searchsorted(model.classes_, truth)
        pale, strong = (colors.ListedColormap(own) for own in (0.65 + 0.35 * palette, palette))
        patch = optional("matplotlib.patches", "plot").Patch
        labels = [printable(str(label)) for label in model.classes_[:_MOST_LEGEND]]
        legend = ax.legend(
            [patch(color=own) for own in palette[:_MOST_LEGEND]],
            labels,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
        for text in legend.get_texts():
            text.set(**PLAIN)
    else:
        pale = strong = "viridis"
        scale = {"vmin": predicted.min(), "vmax": predicted.max()}
    mesh = ax.pcolormesh(across.places, up.places, predicted, shading="nearest", cmap=pale, **scale)
    if not is_classifier(model):
        ax.figure.colorbar(mesh, ax=ax, label="prediction")
    if truth is not None:
        random = np.random.default_rng(0)
        rows = random.permutation(len(truth))[:_MOST_POINTS]
        points = [
            own.points[rows] + random.uniform(-0.3, 0.3, len(rows))
            if own.is_nominal
            else own.points[rows]
            for own in (across, up)
        ]
        ax.scatter(*points, 16, truth[rows], cmap=strong, edgecolors="0.2", linewidths=0.4, **scale)
    for line, axis, feature in zip((ax.xaxis, ax.yaxis), (across, up), chosen, strict=True):
        line.set_label_text(printable(names[feature]), **PLAIN)
        if axis.is_nominal:
            line.set_ticks(axis.places, [printable(str(own)) for own in axis.labels], **PLAIN)
    return ax


def plot_importances(
    model: Any, X: Any = None, y: Any = None, *, max_features: int | None = 20, ax: Any = None
) -> Any:
    """Bars of `feature_importances_`. A boosted model needs X and y instead. Returns the axes."""
    check_model(model)
    check_count("max_features", max_features, 1)
    importances, names, ax = importances_of(model, X, y), feature_names(model), _axes(ax)
    order = np.argsort(-importances, kind="stable")[:max_features][::-1]
    ax.barh(range(len(order)), importances[order], color=class_colours(2)[1])
    ax.set_yticks(range(len(order)), [printable(names[own]) for own in order], **PLAIN)
    shown = f" (the first {len(order)} of {len(names):,} columns)" * (len(order) < len(names))
    ax.set_xlabel(f"share of importance{shown}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_pruning(model: Any, *, ax: Any = None) -> Any:
    """Training and cross-validated error by size, with the chosen size. Returns the axes."""
    check_model(model)
    table: Any = getattr(model, "complexity_table_", {})
    if "xerror" not in table:
        raise ValueError('plot_pruning needs a tree that was fitted with ccp_alpha="cv" or "1se".')
    ax, sizes, (orange, blue) = _axes(ax), table.n_splits + 1, class_colours(2)
    best, low, high = table.xerror.argmin(), table.xerror - table.xstd, table.xerror + table.xstd
    marker = "o" if len(sizes) < 40 else None
    ax.fill_between(sizes, low, high, color=blue, alpha=0.25, linewidth=0)
    ax.plot(
        sizes,
        table.xerror,
        color=blue,
        marker=marker,
        label="cross-validated, ± one standard error",
    )
    ax.plot(sizes, table.rel_error, color=orange, marker=marker, label="training")
    ax.axhline(high[best], color="0.5", linestyle=":", label="the best, plus one standard error")
    ax.axvline(
        n_leaves := model.get_n_leaves(),
        color="0.2",
        linestyle="--",
        label=f"chosen: {n_leaves:,} leaves",
    )
    ax.set(
        xlabel="leaves",
        ylabel="error, relative to the root's",
        xscale="log" if sizes[-1] > 40 else "linear",
    )
    ax.legend()
    return ax
