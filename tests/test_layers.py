import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import gputree

ROOT = Path(gputree.__file__).parent


def imports_by_part():
    """Each package or top module's, with those inside functions."""
    parts, found = {path.stem for path in ROOT.iterdir()}, defaultdict(set)
    for path in ROOT.rglob("*.py"):
        own = Path(path.relative_to(ROOT).parts[0]).stem
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gputree"):
                names = {f"{node.module}.{alias.name}".split(".")[1] for alias in node.names}
                found[own] |= names & parts - {own}
    return found


def test_imports_run_one_way():
    order = list(graphlib.TopologicalSorter(imports_by_part()).static_order())
    places = list(map(order.index, ["engine", "cpu", "grow", "training", "estimators", "cli"]))
    assert places == sorted(places)
