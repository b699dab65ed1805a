import gzip
import io
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree import cli
from gputree.cli.arguments import ALGORITHMS, PARAMETERS
from tests.conftest import needs_emulator

FRAME = pd.DataFrame(
    {
        "size": np.arange(60) * 25 + 0.5,
        "kind": ["a", "é", None] * 20,
        "day": pd.date_range("2024-01-01", periods=60)[np.arange(60) * 7 % 60].date,
        "label": ["None"] * 20 + ["yes", "TRUE", "yes"] * 13 + ["yes"],
    }
)
CLEAN = FRAME.to_csv(index=False)


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        cli.main(list(arguments))
        return capsys.readouterr().out

    return command


@pytest.fixture
def fit(run, tmp_path):
    """Runs `gputree fit` on some content, and returns what it printed, less the time."""

    def command(content, *options, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        shown = run("fit", name, "--target", "label", "--out", "model", *options)
        return re.sub(r"[\d.]+ s\n|^table\.[\w.]+", "", shown)

    return command


def test_help_loads_no_library():
    script = "import sys, gputree.cli as c; c.parser().format_help(); print('numpy' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True).stdout.strip()
        == b"False"
    )


def test_the_stub_lists_what_the_package_has():
    stub = (gputree.__path__[0] + "/__init__.pyi",)
    with open(*stub) as file:
        assert sorted(re.findall(r" as (\w+)", file.read())) == dir(gputree)
    assert all(getattr(gputree, name) for name in dir(gputree))


def test_every_parameter_that_suits_a_command_has_a_flag():
    names = [
        f"{name}{task}" for name in ALGORITHMS.values() for task in ("Classifier", "Regressor")
    ]
    taken = {
        key
        for name in names
        if name in dir(gputree)
        for key in getattr(gputree, name)().get_params()
    }
    assert taken - set(PARAMETERS) == {
        "categorical_features",
        "device",
        "oob_score",
        "verbose",
        "warm_start",
    }


def test_demo_reports_on_both_tables(real_device, tune, run):
    tune("cli.demo", _ROWS=20_000)
    shown = run("demo", "--device", real_device)
    small, large = map(float, re.findall(r"accuracy ([\d.]+)", shown))
    assert small > 0.9 and large > 0.6
    assert shown.count(f"device    {real_device}") == 2 and "20,000 training rows" in shown


def test_fit_reports_and_saves_a_model_of_all_rows(fit, tmp_path):
    shown = fit(CLEAN, "--report", "page.html")
    for expected in (
        "numbers: size\n  2 categories, 20 missing: kind\n  dates or times: day\n",
        "accuracy 1.0000 on 12 held-out rows",
        "by always saying yes",
        "Fitted on all rows: depth 2, 3 leaves",
        "|  size <= 488: None (100% of 20 rows)",
    ):
        assert expected in shown
    assert gputree.load("model").tree_.n_node_samples[0] == 60
    assert "by always saying yes" in (tmp_path / "page.html").read_text("utf-8")
    report = json.loads(fit(CLEAN, "--json", "--drop", "day", "--max-depth", "1"))
    assert report["importances"] == {"size": 1, "kind": 0}
    assert sum(cell["rows"] for cell in report["confusion"]) == 12


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_fits_predicts_and_shows(algorithm, fit, run, tmp_path):
    flags = {
        "id3": ["--categorical", "size", "--drop", "day"],
        "c5.0": ["--rules"],
        "boosting": ["--min-samples-leaf", "2", "--max-iter", "20"],
    }
    fit(CLEAN, "--algorithm", algorithm, *flags.get(algorithm, []))
    FRAME.iloc[::-1, ::-1].to_csv(tmp_path / "new.csv", index=False)
    assert run("predict", "model", "new.csv").split() == ["label", *FRAME.label[::-1]]
    for form in ("text", "rules", "dot", "html"):
        assert "size" in run(
            "show", "model", "--format", form, "--tree", "1" if algorithm == "forest" else "0"
        )


def test_show_draws_and_writes_sql(fit, run, tmp_path):
    fit(CLEAN)
    run("show", "model", "--format", "svg", "--out", "tree.svg")
    assert ElementTree.parse(tmp_path / "tree.svg").getroot().tag.endswith("svg")
    assert run("show", "model", "--format", "sql").startswith('CASE WHEN "size" <= 488.0e0')


def with_marks(text, decimal, thousands):
    return re.sub(
        r"\d+\.5", lambda x: f"{float(x[0]):_}".replace(".", decimal).replace("_", thousands), text
    )


SEMICOLONS = CLEAN.replace(",", ";")
DAY_FIRST = re.sub(r"(\d+)-(\d+)-(\d+)", r"\3/\2/\1", CLEAN)
VARIANTS = {
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
    "tabs": (CLEAN.replace(",", "\t"), []),
    "spaces": (CLEAN.replace(",", " , "), []),
    "semicolons": (with_marks(SEMICOLONS, ",", ""), ["--decimal", ","]),
    "thousands": (with_marks(SEMICOLONS, ",", "."), ["--decimal", ",", "--thousands", "."]),
    "title": ("Monthly report\n\n" + CLEAN + "\n,,,\n,\n  \n", []),
    "trailing": (CLEAN.replace("\n", ",\n"), []),
    "utf-16": (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
    "cp1252": (CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
    "index": (FRAME.to_csv(), []),
    "marks": (CLEAN.replace(",,", ",?,", 9).replace(",,", ",NA,"), []),
    "word": (CLEAN.replace(",,", ",n.k.,"), ["--missing", "n.k."]),
    "unit": (re.sub(r"\n(\d)", r"\n$ \1", CLEAN), ["--unit", "$"]),
    "day first": (DAY_FIRST, ["--date-format", "%d/%m/%Y"]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them_read_as_the_clean_one(fit, run, variant):
    content, options = VARIANTS[variant]
    assert fit(CLEAN) == fit(content, *options)
    again = options * ("--encoding" in options)  # the model remembers the others
    assert run("predict", "model", "table.csv", *again).split() == ["label", *FRAME.label]


def test_gzip_and_parquet_read_and_write_as_csv(fit, run, tmp_path):
    assert fit(FRAME.to_parquet(), name="table.parquet") == fit(CLEAN)
    assert fit(gzip.compress(CLEAN.replace(",", "\t").encode()), name="table.tsv.gz") == fit(CLEAN)
    run("predict", "model", "table.parquet", "--out", "out.tsv.gz", "--keep", "size")
    run("predict", "model", "table.tsv.gz", "--out", "out.parquet", "--probabilities")
    text = pd.read_csv(tmp_path / "out.tsv.gz", sep="\t", keep_default_na=False)
    assert text.to_dict("list") == FRAME[["size", "label"]].to_dict("list")
    assert (
        pd.read_parquet(tmp_path / "out.parquet")["P(yes)"].tolist()
        == (FRAME.label == "yes").tolist()
    )


@pytest.mark.parametrize(
    ("trained", "asked", "options"),
    [
        ("TRUE FALSE", "True false", []),
        ("1.0 2.0", "1 02", ["--categorical", "x"]),
        ("9:05 17:30", "09:05:00 17:30", []),
        ("09:05 17:30", "9:05 17:30:00", []),
        ("5 -999", "5 -999.0", ["--missing", "-999"]),
        ("01/2020 02/2020", "1/2020 2/2020", ["--date-format", "%m/%Y"]),
        ("2020-01-01T00:00:00.0000001Z 2020-01-01T00:00:00.0000002Z",) * 2 + ([],),
        ("5 ?", "5 ", []),
    ],
)
def test_predict_reads_other_spellings_of_the_same_values(
    fit, run, tmp_path, trained, asked, options
):
    fit("x,label\n" + "{},a\n{},b\n".format(*trained.split()) * 10, *options)
    (tmp_path / "new.csv").write_text("x\n{}\n{}\n".format(*asked.split(" ")))
    assert run("predict", "model", "new.csv").split() == ["label", "a", "b"]


def test_lookalike_and_new_categories_get_a_notice(fit, tmp_path, capsys):
    fit("x,label\n" + "ann,a\nbo,b\n" * 10)
    (tmp_path / "new.csv").write_text("x,label\n" + "ann,a\nAnn,b\n" * 10)
    cli.main(["predict", "model", "new.csv"])
    cli.main(["fit", "new.csv", "--target", "label"])
    notices = capsys.readouterr().err
    assert "10 values of 'x' are new" in notices and "'ann' and 'Ann' count as different" in notices


def test_predict_streams_in_order_and_blames_the_right_line(fit, run, tune, tmp_path):
    fit(CLEAN)
    tune("cli.sources", BLOCK_BYTES=200)
    assert run("predict", "model", "table.csv").split()[1:] == FRAME.label.tolist()
    (tmp_path / "bad.csv").write_text(CLEAN.replace("\n1250.5", "\n\nlots"), "utf-8")
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(SystemExit, match="'size' holds numbers, but line 53 has 'lots'"):
        run("predict", "model", "bad.csv", "--out", "out.csv")
    assert (tmp_path / "out.csv").read_text() == "old"


def test_text_that_a_spreadsheet_would_run_stays_text(fit, run):
    labels = ["=A1", "@SUM(A1)", "-a|b!c", "+", "-ve", "=", "a=b"] * 5
    fit(pd.DataFrame({"=x": labels, "label": labels}).to_csv(index=False), "--algorithm", "id3")
    lines = run("predict", "model", "table.csv", "--keep", "=x").splitlines()
    written = ["'=A1", "'@SUM(A1)", "'-a|b!c", *labels[3:7]]
    assert lines[:8] == ["'=x,label", *(f"{own},{own}" for own in written)]
    run("predict", "model", "table.csv", "--out", "out.parquet")
    assert pd.read_parquet("out.parquet").label.tolist() == labels


@pytest.mark.parametrize(
    ("labels", "task"),
    [("7 10 2", "classification"), ("01 02 1.0", "classification"), ("0.25 1 2", "regression")],
)
def test_the_task_follows_the_target_and_labels_keep_their_spelling(fit, run, labels, task):
    typed = np.repeat(labels.split(), 10)
    content = pd.DataFrame({"x": np.arange(30), "label": typed}).to_csv(index=False)
    assert task in fit(content, "--max-depth", "2")
    predicted = pd.read_csv(io.StringIO(run("predict", "model", "table.csv")), dtype=str).label
    assert predicted.astype(float).tolist() == typed.astype(float).tolist()
    assert predicted[10] == (typed[10] if task == "classification" else "1.0")
    assert "regression" in fit(content, "--task", "regression")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("label", "Labels"), "no column 'label'. Did you mean 'Labels'"),
        (
            CLEAN.replace("\n50.5,", "\ntwo,"),
            "'size' holds numbers, but line 4 has 'two'.*--categorical",
        ),
        (with_marks(SEMICOLONS, ",", ""), "line 2 has '0,5'.*--decimal"),
        (with_marks(SEMICOLONS, ".", ","), "line 42 has '1,000.5'.*--thousands"),
        (re.sub(r"\n(\d)", r"\n$\1", CLEAN), r"'size' holds numbers, but line 2 has '\$0.5'"),
        (re.sub(r"(?m)^(\d+)\.5", r"\1.5 kg", CLEAN), "line 2 has '0.5 kg'.*--unit 'kg'"),
        (re.sub(r"(?m)^\d\d\d\.5", "-", CLEAN), "'size' holds numbers, but line 6 has '-'"),
        (
            CLEAN.replace("yes", "1").replace("TRUE", "0"),
            "'label' holds numbers, but line 2 has 'None'",
        ),
        (CLEAN.replace(",TRUE", ',"TRUE', 1), "a quote in line 23 is not closed"),
        (DAY_FIRST, "'day' holds dates, but line 2 has '01/01/2024'.*--date-format"),
        (CLEAN.replace("2024-01-08", "2024-13-08"), "'day' holds dates, but line 3"),
        (CLEAN.replace("\n50.5,", "\n50,5,"), "line 4 has 5 cells, and the header 4"),
        (CLEAN.replace("kind", "size"), "several columns named 'size'"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("", "no column 'label'"),
        ("size,label\n1,\n", "needs rows"),
        ("size,label\n1,2\n", "at least 10"),
        ("x,label\n" + "".join(f"1,{n}.5\n" for n in range(30)) + "1,oops\n", "line 32 has 'oops'"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_gets_a_message_with_the_cause(fit, content, message):
    with pytest.raises(SystemExit, match=message):
        fit(content)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict model table.csv --out ./table.csv", "would overwrite"),
        ("fit table.csv --target label --out table.csv", "would overwrite"),
        ("fit table.csv --target label --out no/model", "folder that exists"),
        ("fit table.csv --target label --trials 3", "--trials does not apply"),
        ("fit table.csv --target label --max-depth deep", "'max_depth' parameter"),
        ("fit table.csv --target size --algorithm c4.5", "predicts classes"),
        ("fit table.csv --target label --drop kinds", "Did you mean 'kind'"),
        ("fit table.csv --target label --encoding latin-99", "unknown encoding"),
        ("fit nothing.csv --target label", "no file nothing.csv"),
        ("predict table.csv table.csv", "not a file that gputree.save wrote"),
        ("show model --format sql --tree 0", "--tree does not apply"),
    ],
)
def test_a_mistake_gets_one_line(fit, run, tmp_path, arguments, message):
    fit(CLEAN)
    with pytest.raises(SystemExit, match=f"^gputree: .*{message}.*$"):
        run(*arguments.split())
    assert (tmp_path / "table.csv").read_text("utf-8") == CLEAN


@needs_emulator
def test_doctor_checks_a_gpu_or_says_why_there_is_none(run, tune, monkeypatch):
    tune("cli.doctor", _ROWS=100)
    assert "The trees are the same" in run("doctor")
    monkeypatch.setattr("gputree.cli.doctor.cuda_problem", lambda: "No driver.")
    assert run("doctor").endswith("No driver.\nFits will run on the CPU.\n")


def test_a_folder_of_parquet_files_is_one_table(run, fit, tmp_path):
    fit(FRAME.to_parquet(), name="whole.parquet")
    for number in range(12):
        (folder := tmp_path / "parts" / f"batch={number}").mkdir(parents=True)
        FRAME[5 * number : 5 * number + 5].to_parquet(folder / "part.parquet")
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert run("predict", "model", "parts") == run("predict", "model", "whole.parquet")
    assert "numbers: size, batch" in run("fit", "parts", "--target", "label")
    with pytest.raises(SystemExit, match="among the table's files"):
        run("fit", "parts", "--target", "label", "--out", "parts/batch=0/part.parquet")
    FRAME[55:].assign(extra=1).to_parquet(folder / "part.parquet")
    with pytest.raises(SystemExit, match=r"batch=11.* has the column 'extra'"):
        run("fit", "parts", "--target", "label")
    run("fit", "parts", "--target", "label", "--drop", "extra", "--drop", "batch", "--out", "again")
    assert run("show", "again") == run("show", "model")
