"""The command as a whole process, saving and loading, and how the exports' times grow."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import joblib
from sklearn.ensemble import RandomForestClassifier

import gputree
from bench.measure import alternating_medians, median_seconds
from gputree.generated import generated_table

_SCRIPT = """
import sys, pandas
from sklearn.tree import DecisionTreeClassifier
X = pandas.read_csv(sys.argv[1])
y = X.pop("y")
DecisionTreeClassifier(max_depth=8).fit(X, y)
"""
_EXPORTS = {
    "export_text": partial(gputree.export_text, max_depth=None),
    "export_rules": gputree.export_rules,
    "export_graphviz": gputree.export_graphviz,
    "export_html": gputree.export_html,
    "export_sql": gputree.export_sql,
    "to_onnx": lambda model: gputree.to_onnx(model).SerializeToString(),
}


def _python(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def _command(folder, n_rows):
    import pyarrow.csv

    (X, y), path, model = generated_table(n_rows), folder / "table.csv", folder / "model"
    columns = {f"x{feature}": column for feature, column in enumerate(X.T)}
    pyarrow.csv.write_csv(pyarrow.table({**columns, "y": y}), path)
    command = partial(_python, "-m", "gputree")
    fit = command("fit", path, "--target", "y", "--max-depth", "8", "--out", model)
    predict = command("predict", model, path, "--out", folder / "out.csv")
    fit(), predict()
    print(f"gputree --help: {median_seconds(command('--help'), 9):.3f} s")
    ours, theirs = median_seconds(fit, 5, 20), median_seconds(_python("-c", _SCRIPT, path), 1)
    print(f"fit at depth 8 on {n_rows:,} × 28, a CSV file of {path.stat().st_size / 1e6:.0f} MB")
    print(
        f"  gputree {ours:.2f} s, pandas and scikit-learn {theirs:.1f} s, ratio {theirs / ours:.1f}"
    )
    print(f"  predict on the same file {median_seconds(predict, 3):.2f} s")


def _storage(folder):
    X, y = generated_table(50_000)
    ours, theirs = (
        gputree.RandomForestClassifier().fit(X, y),
        RandomForestClassifier(n_jobs=-1).fit(X, y),
    )
    paths = folder / "ours", folder / "theirs"
    saves = alternating_medians(
        partial(gputree.save, ours, paths[0]), partial(joblib.dump, theirs, paths[1])
    )
    loads = alternating_medians(partial(gputree.load, paths[0]), partial(joblib.load, paths[1]))
    print("a forest of 100 trees on 50,000 rows")
    for name, save, load, path in zip(("gputree", "joblib"), saves, loads, paths, strict=True):
        print(
            f"  {name:8} save {save:.3f} s  load {load:.3f} s  {path.stat().st_size / 1e6:.0f} MB"
        )


def _exports():
    models = [gputree.DecisionTreeClassifier().fit(*generated_table(n)) for n in (37_000, 370_000)]
    print("exports of {:,} and {:,} nodes".format(*(model.tree_.node_count for model in models)))
    for name, export in _EXPORTS.items():
        small, large = (len(export(model)) for model in models)
        times = alternating_medians(*(partial(export, model) for model in models), rounds=3)
        growth = f"{times[1] / times[0]:.1f} times as long for {large / small:.1f} times the output"
        print(f"  {name:16} {times[1]:.2f} s, {growth}")


def run(options):
    with tempfile.TemporaryDirectory() as folder:
        _command(Path(folder), options.rows)
        _storage(Path(folder))
    _exports()
