"""Weka's J48 and R's C50, run as programs on the same tables and folds as gputree.

    apt-get install weka
    micromamba create -n c50 -c conda-forge r-c50    # then put its Rscript on PATH

Columns and categories reach them under plain names, in gputree's order, so that ties fall alike.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

WEKA_JAR, WEKA_EXAMPLES = Path("/usr/share/java/weka.jar"), Path("/usr/share/doc/weka/examples")
WEKA_TABLES = (
    *("weather.nominal", "weather.numeric", "contact-lenses", "iris", "vote", "labor"),
    *("breast-cancer", "diabetes", "glass", "ionosphere", "segment-challenge", "soybean"),
    "credit-g",
)
_J48_LINE = re.compile(r"((?:\|   )*)x(\d+) (<=|>|=) c?([^:]+)(?:: c(\d+) \(([\d.]+).*\))?$")


class Result(NamedTuple):
    size: float  # leaves that hold rows, or rules; among several trials, their mean
    accuracy: float  # over all folds
    seconds: float = np.nan


def weka_table(name):
    """One of Weka's example files, as X and y."""
    import pandas as pd

    if not WEKA_EXAMPLES.exists():
        raise SystemExit(__doc__)
    header, rows = re.split(r"(?im)^@data\s*$", (WEKA_EXAMPLES / f"{name}.arff").read_text())
    columns = re.findall(r"""(?im)^@attribute\s+('.*?'|\S+)\s+(\{)?""", header)
    cells = [
        [cell.strip(" '\t") for cell in line.split(",")]
        for line in rows.splitlines()
        if line.strip() and not line.startswith("%")
    ]
    frame = pd.DataFrame(cells, columns=[name.strip("'") for name, _ in columns]).replace("?", None)
    frame = frame.astype({name.strip("'"): float for name, nominal in columns if not nominal})
    return frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(object)


def _renamed(X, y):
    import pandas as pd

    def plain(column):
        codes, categories = pd.factorize(column, sort=True)
        return pd.Categorical.from_codes(codes, [f"c{code:05}" for code in range(len(categories))])

    columns = {
        f"x{number}": column.to_numpy() if column.dtype.kind in "iuf" else plain(column)
        for number, (_, column) in enumerate(pd.DataFrame(X).items())
    }
    return pd.DataFrame({**columns, "y": plain(y)})


def _output_of(*command):
    if not shutil.which(command[0]):
        raise SystemExit(__doc__)
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _run_j48(frame, is_held):
    lines = ["@relation table"]
    for name, column in frame.items():
        kind = f"{{{','.join(column.cat.categories)}}}" if column.dtype == "category" else "numeric"
        lines.append(f"@attribute {name} {kind}")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("train.arff", "test.arff")]
        for path, rows in zip(paths, (~is_held, is_held), strict=True):
            cells = frame[rows].to_csv(header=False, index=False, na_rep="?")
            path.write_text("\n".join([*lines, "@data", cells]))
        tested = ("-T", paths[1]) if is_held.any() else ("-no-cv",)
        program = "java", "-cp", WEKA_JAR, "weka.classifiers.trees.J48"
        return _output_of(*program, "-t", paths[0], *tested)


def j48(X, y, all_folds):
    """Its result, and its tree as `(depth, feature, sign, value, class, cases)` for each branch.

    A leaf's class and cases are None in a split. Branches that hold no row are left out.
    """
    frame = _renamed(X, y)
    lines = map(_J48_LINE.match, _run_j48(frame, np.zeros(len(y), bool)).splitlines())
    branches = [
        (
            len(bars) // 4,
            int(feature),
            sign,
            float(value),
            label and int(label),
            cases and float(cases),
        )
        for bars, feature, sign, value, label, cases in (line.groups() for line in lines if line)
        if not re.fullmatch(r"0\.0", cases or "")
    ]
    outputs = [_run_j48(frame, own == fold) for own in all_folds for fold in range(own.max() + 1)]
    n_right = sum(int(re.findall(r"\nCorrectly \D+(\d+)", text)[-1]) for text in outputs)
    n_leaves = sum(branch[-1] is not None for branch in branches)
    return Result(max(1, n_leaves), n_right / max(1, np.size(all_folds))), branches


def c50(X, y, all_folds, mode):
    """`mode` is "tree", "rules" or "boosted". A row in fold -1 is never held out."""
    frame = _renamed(X, y).assign(**{f"fold{n}": own for n, own in enumerate(all_folds)})
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False, na_rep="NA")
        output = _output_of("Rscript", Path(__file__).with_name("c50.R"), path, mode)
    size, seconds, *n_right = map(float, output.split())
    return Result(size, sum(n_right) / max(1, np.sum(np.greater_equal(all_folds, 0))), seconds)
