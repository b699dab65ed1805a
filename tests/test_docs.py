"""The documentation's Python runs as printed, and `api.md` lists every public name."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import gputree

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEED_A_CLUSTER = {"cluster.md"}
PAGES = {
    path.name: path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
# Something that each page's code prints. A new page with code needs an entry.
PRINTS = {
    "README.md": "|--- class: setosa",
    "classic.md": "confidence",
    "ensembles.md": "truncated branch",
    "exports.md": "CASE WHEN",
    "guide.md": "if ",
    "pruning.md": "xerror",
    "tables.md": "|--- carrier",
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(PAGES[page]) and page not in NEED_A_CLUSTER]
)
def test_a_pages_code_runs_as_printed(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, namespace = PAGES[page], {"__name__": "__main__"}
    try:
        for block in BLOCK.finditer(text):
            above = "\n" * text.count("\n", 0, block.start(1))  # tracebacks give the page's lines
            exec(compile(above + block[1], page, "exec"), namespace)
    finally:
        pyplot.close("all")
    assert PRINTS[page] in capsys.readouterr().out


def test_the_api_page_has_a_row_for_each_public_name():
    listed = re.findall(r"^\| `(\w+)", PAGES["api.md"], re.MULTILINE)
    assert sorted(listed) == gputree.__all__


def test_the_api_pages_links_lead_to_headings():
    links = re.findall(r"\]\(([\w.]+)#?([\w-]*)\)", PAGES["api.md"])
    assert len(links) >= len(gputree.__all__)
    for page, anchor in links:
        headings = re.findall(r"^#+ (.*)", PAGES[page].lower(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
        assert anchor in ["", *anchors], page
