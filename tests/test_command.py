import re

import numpy as np
import pandas as pd
import pytest

from gputree import cli

ROWS = [(row + 0.5, row % 3, "None" if row < 20 else "high") for row in range(50)]
CLEAN = "size,kind,label\n" + "".join(f"{a},{b},{c}\n" for a, b, c in ROWS)


@pytest.fixture
def fit(tmp_path, capsys):
    """Runs `gputree fit` on some content, and returns what it printed, less the time."""

    def run(content, *options, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        cli.main(["fit", str(tmp_path / name), "--target", "label", *options])
        return re.sub(r"[\d.]+ s,|^table\.\w+", "", capsys.readouterr().out)

    return run


def test_demo_reports_on_both_tables(real_device, tune, capsys):
    tune("cli", _DEMO_ROWS=20_000)
    cli.main(["demo", "--device", real_device])
    shown = capsys.readouterr().out
    small, large = map(float, re.findall(r"accuracy ([\d.]+)", shown))
    assert small > 0.9 and large > 0.6
    assert shown.count(f"device  {real_device}") == 2 and "20,000 training rows" in shown


def test_fit_shows_the_score_and_the_tree(fit, device):
    shown = fit(CLEAN, "--device", device)
    assert "accuracy 1.0000 on 10 held-out rows" in shown
    assert re.search(r"size <= \d+(\.5)?: None \(100%\)", shown)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace(",", "\t"), []),
        (CLEAN.replace(",", " , "), []),
        (CLEAN.replace(",", ";").replace(".", ","), ["--decimal", ","]),
        ("Monthly report\n\n" + CLEAN + "\n,,\n  \n", []),
        (CLEAN.replace("\n", ",\n"), []),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (pd.DataFrame(ROWS, columns=["size", "kind", "label"]).to_csv(), []),
    ],
    ids=["windows", "tabs", "spaces", "semicolons", "title", "trailing", "utf-16", "index"],
)
def test_files_as_people_save_them_read_as_the_clean_one(fit, content, options):
    assert fit(content, *options) == fit(CLEAN)


def test_parquet_reads_as_csv(fit):
    frame = pd.DataFrame(ROWS, columns=["size", "kind", "label"])
    assert fit(frame.to_parquet(), name="table.parquet") == fit(CLEAN)


def test_the_task_follows_the_target_unless_it_is_given(fit):
    whole = pd.DataFrame({"x": np.arange(30), "label": np.arange(30) // 10})
    assert "classification" in fit(whole.to_csv(index=False))
    assert "regression" in fit(whole.to_csv(index=False), "--task", "regression")
    assert "regression" in fit((whole / 4).to_csv(index=False))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("label", "Label"), "no column 'label'. It has: 'size', 'kind', 'Label'"),
        (CLEAN.replace("\n2.5,", "\ntwo,"), "'size' must hold numbers, but line 4 has 'two'"),
        (CLEAN.replace(",", ";").replace(".", ","), "line 2 has '0,5'.*--decimal"),
        (CLEAN.replace("\n2.5,", "\n2,5,"), "Row #4: Expected 3 columns, got 4"),
        (CLEAN.replace("\n2.5,2,", "\n2.5,"), "Row #4: Expected 3 columns, got 2"),
        (CLEAN.replace("kind", "size"), "several columns named 'size'"),
        (CLEAN.replace("high", "é").encode("cp1252"), "--encoding"),
        ("size,label\n1,\n", "needs rows"),
        ("size,label\n1,2\n", "at least 10"),
        ("x,label\n" + "".join(f"1,{n}.5\n" for n in range(30)) + "1,oops\n", "line 32 has 'oops'"),
    ],
)
def test_a_bad_file_gets_a_message_with_the_cause(fit, content, message):
    with pytest.raises(SystemExit, match=message):
        fit(content)
