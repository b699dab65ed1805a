"""Texts, pictures and pages."""

import html
import itertools
import json
import os
import re
import shutil
import subprocess
from ast import literal_eval
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import gputree
from gputree.rules.conditions import printable
from tests import zoo
from tests.zoo import AWKWARD

matplotlib.use("agg")
TREES = [kind for kind in zoo.KINDS if "rules" not in kind]


def program(name):
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"needs {name} on PATH")
    return name


@pytest.fixture(autouse=True)
def _no_open_figures():
    yield
    pyplot.close("all")


def meets(X, words):
    """Read one of `export_rules`' conditions back."""
    words, n_missing = re.subn(r"^\((.*) or missing(?: or new)?\)$", r"\1", words)
    name = next(own for own in X if printable(own) in words.partition("{")[0].split(" = ")[0])
    low, _, rest = words.partition(printable(name) + " ")
    sign, value = re.match(r"(not in|\S+) (.*)", rest).groups()
    column = X[name].replace("new", None)
    if sign == "is":
        return column.isna() == value.startswith("missing")
    if sign in ("<=", ">"):
        holds = column <= float(value) if sign == "<=" else column > float(value)
        holds &= column > float(low[:-2]) if low else True
    else:
        holds = column.isin(literal_eval(value) if "in" in sign else [literal_eval(value)])
        holds ^= sign in ("!=", "not in")
    return np.where(column.isna(), bool(n_missing), holds)


@pytest.mark.parametrize("kind", ["tree", "regression tree", "forest", "boosting"])
def test_each_row_meets_the_rule_of_its_leaf_alone(kind):
    model, X = zoo.fitted(kind), zoo.new_rows(kind)
    tree = (
        model._grove.bare_tree(0)
        if kind == "boosting"
        else getattr(model, "estimators_", [model])[0].tree_
    )
    lines = gputree.export_rules(model, tree=0).splitlines()
    tests = [line.removeprefix("if ").rpartition(" then ")[0].split(" and ") for line in lines]
    met = np.array([np.all([meets(X, words) for words in own], axis=0) for own in tests])
    assert_array_equal(met, np.flatnonzero(tree.feature < 0)[:, None] == tree.apply(X))
    assert max(map(len, tests)) <= X.shape[1]


def test_rules_merge_a_columns_conditions():
    model = gputree.DecisionTreeClassifier().fit([[1], [2], [3], [3]], list("abcc"))
    assert gputree.export_rules(model, feature_names=["x"], show_missing=False) == (
        "if x <= 1.5 then a (100% of 1 row)\n"
        "if 1.5 < x <= 2.5 then b (100% of 1 row)\n"
        "if x > 2.5 then c (100% of 2 rows)\n"
    )


def test_a_weighted_share_does_not_pass_for_one_of_rows():
    model = gputree.DecisionTreeClassifier(class_weight={"a": 1, "b": 9})
    rules = gputree.export_rules(model.fit([[0]] * 4, list("aaab")))
    assert rules == "always b (75% of the weight of 4 rows)\n"


def test_a_rows_path_is_told_in_words():
    X = pd.DataFrame({"size": [1.0, 2, 3, 4, 5], "kind": list("abbaa")})
    model = gputree.DecisionTreeClassifier().fit(X, ["low", "low", "low", "high", "high"])
    assert gputree.explain_row(model, X.iloc[3]) == (
        "size is 4.0, so size > 3.5.\nThat leads to high (100% of 2 rows).\n"
        "The model predicts high.\n"
    )
    blank = X[:1].assign(size=np.nan)
    assert gputree.explain_row(model, blank).startswith(
        "size is missing, which goes with size <= 3.5"
    )
    with pytest.raises(ValueError, match="one row"):
        gputree.explain_row(model, X)


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_every_kind_explains_its_rows_and_has_rules_and_a_page(kind):
    model, X = zoo.fitted(kind), zoo.new_rows(kind)[::40]
    for row, label in enumerate(model.predict(X)):
        assert gputree.explain_row(model, X[row : row + 1], tree=0).endswith(
            f" {printable(str(label))}.\n"
        )
    assert " then " in gputree.export_rules(model, tree=0)
    assert gputree.export_html(model, tree=0).count("</script>") == 2


@pytest.mark.parametrize(
    ("kind", "message"), [("forest", "4 trees. Choose one"), ("C4.5 rules", "predicts by rules")]
)
def test_a_tree_does_not_pass_for_the_whole_model(kind, message):
    with pytest.raises(ValueError, match=message):
        gputree.export_text(zoo.fitted(kind))


def test_graphviz_draws_the_names_as_they_are(tmp_path):
    model = zoo.fitted("tree")
    options = dict.fromkeys(["filled", "rounded", "rotate", "leaves_parallel", "node_ids"], True)
    gputree.export_graphviz(model, tmp_path / "tree.dot", **options)
    drawn = subprocess.run(
        [program("dot"), "-Tsvg", tmp_path / "tree.dot"], capture_output=True, check=True
    )
    texts = [own.text for own in ElementTree.fromstring(drawn.stdout).iterfind(".//{*}text")]
    assert sum(text.startswith("#") for text in texts) == model.tree_.node_count
    for name in AWKWARD[:4]:
        assert any(text.startswith(printable(name) + " ") for text in texts)
    assert "The top 3 of 49 nodes" in gputree.export_graphviz(model, max_depth=1)


@pytest.mark.parametrize("kind", TREES)
def test_no_two_texts_of_a_picture_overlap(kind):
    ax = pyplot.subplots(figsize=(9, 5))[1] if len(kind) % 2 else None
    ax = gputree.plot_tree(zoo.fitted(kind), tree=0, ax=ax, impurity=True)[0].axes
    ax.figure.canvas.draw()
    boxes = [(text.get_bbox_patch() or text).get_window_extent() for text in ax.texts]
    assert len(boxes) > 8
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(
        ax.figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.corners()
    )


def test_a_picture_is_cut_to_its_top_and_says_so():
    X = pd.DataFrame({"id": np.arange(300).astype(str)})
    boxes = gputree.plot_tree(
        gputree.ID3Classifier().fit(X, np.arange(300) % 2), fill_colors=["r", "b"]
    )
    assert len(boxes) == 13 and boxes[0].get_text().endswith("+288 branches")
    assert boxes[0].axes.texts[-1].get_text() == "The top 13 of 301 nodes"
    red, _, blue, _ = boxes[1].get_bbox_patch().get_facecolor()
    assert red == 1 > blue


@pytest.mark.parametrize("library", [np.asarray, pd.DataFrame, pl.from_pandas])
def test_regions_show_the_models_predictions(library):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = gputree.DecisionTreeClassifier(max_depth=2).fit(library(X), y)
    mesh, points = gputree.plot_regions(model, library(X), y, columns=[2, 3]).collections
    corners = mesh.get_coordinates()
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    rows = pd.DataFrame(np.column_stack([centres, centres]), columns=X.columns)
    assert_array_equal(mesh.get_array().ravel(), model.predict(library(rows)))
    assert len(points.get_offsets()) == 150


@pytest.mark.parametrize("kind", ["C4.5", "boosting, gamma"])
def test_charts_take_categories_and_awkward_names(kind):
    model, (X, y) = zoo.fitted(kind), zoo.table(kind)
    regions = gputree.plot_regions(model, X, y, columns=[AWKWARD[2], AWKWARD[0]])
    bars = gputree.plot_importances(model, X, y)
    for ax in (regions, bars):
        ax.figure.canvas.draw()
    assert [text.get_text() for text in regions.get_xticklabels()] == list(
        map(printable, sorted(AWKWARD))
    )
    assert sum(bar.get_width() for bar in bars.patches) == pytest.approx(1)


def test_the_pruning_curve_marks_the_chosen_size():
    model = zoo.fitted("regression tree")
    held_out, _, _, chosen = gputree.plot_pruning(model).lines
    assert_allclose(held_out.get_ydata(), model.complexity_table_.xerror)
    assert chosen.get_xdata()[0] == model.get_n_leaves()
    with pytest.raises(ValueError, match="ccp_alpha"):
        gputree.plot_pruning(zoo.fitted("tree"))


def browse(page, steps, folder):
    """What `steps` return in Chromium."""
    script = f"<script>document.title = JSON.stringify((() => {{{steps}}})())</script>"
    (folder / "page.html").write_text(page + script, encoding="utf-8")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=2000", "--dump-dom"]
    command = [program("chromium"), *flags, (folder / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1]))


def test_a_page_folds_and_unfolds_and_keeps_text_as_text(tmp_path):
    model = zoo.fitted("tree")
    steps = """
        const seen = () =>
            [...document.querySelectorAll("summary, .leaf")].filter(x => x.checkVisibility());
        document.getElementById("fold").click();
        const folded = seen().length;
        document.querySelector("summary").click();
        const opened = seen().length;
        for (let level = 0; level < 20; level++) document.getElementById("unfold").click();
        const notes = document.querySelector("pre").textContent;
        return [folded, opened, seen().map(x => x.firstChild.data), notes];
    """
    folded, opened, lines, notes = browse(
        gputree.export_html(model, notes=AWKWARD[1]), steps, tmp_path
    )
    assert (folded, opened, notes) == (1, 3, AWKWARD[1])
    text = gputree.export_text(model, max_depth=None).replace(">  ", "> ")
    assert lines[1:] == re.findall(r"--- (?!class)(.*)", text)


def test_a_page_of_100_000_nodes_opens_with_few_elements(tmp_path):
    X = np.random.default_rng(0).random((50_001, 1))
    page = gputree.export_html(gputree.DecisionTreeRegressor().fit(X, X[:, 0]))
    steps = 'return [document.querySelectorAll("*").length, window.size.textContent];'
    n_elements, size = browse(page, steps, tmp_path)
    assert n_elements < 300 and size == "100,001 nodes"
