"""Each script in `examples/` runs as from a shell, and shows what it says it does."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def printed_by(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    pyplot.close("all")  # `plot_tree` would draw on an open figure
    yield printed_by
    pyplot.close("all")


def test_every_example_has_a_test():
    scripts = {f"test_{path.stem}" for path in (ROOT / "examples").glob("*.py")}
    assert scripts and scripts <= set(globals())


def test_iris_picture(run):
    assert "class: setosa" in run("iris_picture", "iris.png")
    # Fonts move a few pixels between versions of matplotlib.
    drawn, in_readme = pyplot.imread("iris.png"), pyplot.imread(ROOT / "docs" / "tree.png")
    assert drawn.shape == pytest.approx(in_readme.shape, rel=0.05)
    assert drawn.mean((0, 1)) == pytest.approx(in_readme.mean((0, 1)), abs=0.02)


def test_play_tennis(run):
    printed = run("play_tennis")
    assert "0.940 bits" in printed and "5 rules" in printed
    gains = {"outlook": 0.247, "temperature": 0.029, "humidity": 0.152, "wind": 0.048}
    for column, gain in gains.items():
        assert re.search(rf"{column} +{gain}", printed)


def test_rare_fraud(run):
    printed = run("rare_fraud")
    kept, grown = map(int, re.search(r"kept (\d+) of (\d+) leaves", printed).groups())
    assert 1 < kept < grown / 5 and "or missing" in printed
    (caught, missed), (false_alarms, passed) = (
        map(int, line.split()[1:]) for line in printed.splitlines()[-2:]
    )
    assert caught > 3 * missed and passed > 30 * false_alarms


def test_large_table(run):
    printed = run("large_table", "6000")
    ours, theirs = map(float, re.findall(r"accuracy (\S+)", printed))
    assert "6,000 rows" in printed and theirs > 0.7 and ours == pytest.approx(theirs, abs=0.03)
