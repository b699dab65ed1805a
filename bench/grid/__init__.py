"""Every model and job, from every input, on tables of many shapes, with the worst ratio first."""

import itertools
import math
import sys
from contextlib import ExitStack
from typing import NamedTuple

from bench import peers
from bench.grid import cells, chart
from bench.grid.cells import INPUTS, MODELS, Cell
from bench.grid.shapes import SHAPES
from bench.measure import Resident

LARGE_ROWS = 10_000  # from here on the aim is twice scikit-learn's speed, and the fastest peer's
# Unless they are asked for, the other inputs meet only the shapes that they bear on.
_USUAL_SHAPES = {
    "numpy": list(SHAPES),
    "pandas": ["100-rows", "10k-rows", "categorical"],
    "polars": ["100-rows", "10k-rows", "categorical"],
    "sparse": ["one-hot"],
    "command": ["100-rows", "regression"],
}


class Result(NamedTuple):
    """Ratios are a peer's time over gputree's: NaN if it has none, and at least that if stopped."""

    shape: str
    model: str
    input: str
    job: str
    seconds: float
    scikit_learn: float
    fastest: float
    peer: str
    was_stopped: bool
    score: float | None
    scikit_learn_score: float | None

    @property
    def margin(self):
        """The ratio that is nearest to its aim, over that aim."""
        if SHAPES[self.shape].n_rows < LARGE_ROWS:
            return self.scikit_learn
        return min(ratio for ratio in (self.scikit_learn / 2, self.fastest) if ratio == ratio)


def chosen_cells(options):
    return [
        Cell(shape, model, given)
        for shape, given, model in itertools.product(SHAPES, options.inputs, options.models)
        if shape in (options.shapes or _USUAL_SHAPES[given])
    ]


def results_of(cell, timings, patience):
    """`timings[library]` lists its jobs in order. A peer's list ends where it was stopped."""
    ours = timings["gputree"]
    for step, own in enumerate(ours):
        theirs, stopped = {}, set()
        for name in timings.keys() - {"gputree"}:
            done = {timing.job: timing for timing in timings[name] if timing}
            if own.job in done:
                theirs[name] = done[own.job]
            elif None in timings[name] and _next_job(name, ours, done) == step:
                theirs[name] = cells.Timing(own.job, patience)
                stopped.add(name)
        if theirs:
            peer = min(theirs, key=lambda name: theirs[name].seconds)
            usual = theirs.get("scikit-learn", cells.Timing(own.job, math.nan))
            ratios = usual.seconds / own.seconds, theirs[peer].seconds / own.seconds
            yield Result(
                *cell, own.job, own.seconds, *ratios, peer, bool(stopped), own.score, usual.score
            )


def _next_job(library, ours, done):
    skipped = () if library == "scikit-learn" else ("export", "prune")
    return next(at for at, own in enumerate(ours) if own.job not in (*done, *skipped))


def measure(chosen, allowed, least_patience):
    with ExitStack() as stack:
        processes = {name: stack.enter_context(Resident()) for name in peers.LIBRARIES}
        for cell in chosen:
            if not (names := [name for name in cells.libraries(cell) if name in allowed]):
                continue
            print(*cell, file=sys.stderr, flush=True)
            ours = _timings(processes["gputree"], "gputree", cell, None)
            patience = max(least_patience, 3 * max(own.seconds for own in ours))
            theirs = {name: _timings(processes[name], name, cell, patience) for name in names[1:]}
            yield from results_of(cell, {"gputree": ours, **theirs}, patience)


def _timings(process, library, cell, patience):
    return list(process.stream(cells.times, library, cell, timeout=patience))[1:]


def show(results):
    print(
        f"{'shape':14}{'model':13}{'input':9}{'job':9}{'ms':>10}"
        f"{'scikit-learn':>14}{'fastest peer':>14}{'':15}score, and scikit-learn's"
    )
    for each in sorted(results, key=lambda each: each.margin):
        scores = (each.score, each.scikit_learn_score)
        print(
            f"{each.shape:14}{each.model:13}{each.input:9}{each.job:9}{each.seconds * 1e3:10.2f}"
            f"{each.scikit_learn:14.2f}{each.fastest:14.2f}{'+' * each.was_stopped:2}{each.peer:13}"
            + ", ".join(f"{score:.3f}" for score in scores if score is not None)
        )
    n_met = sum(each.margin >= 1 for each in results)
    print(f"{n_met} of {len(results)} meet their aim. +: a peer was stopped, so it may be more.")


def _growth(options):
    print(f"{'shape':14}{'model':13}{'rows':>10}{'s':>8}{'MB':>7}  over a tenth of the rows")
    for cell in chosen_cells(options):
        n_rows = SHAPES[cell.shape].n_rows
        if cell.input != "numpy" or n_rows != 50_000 or not cells.libraries(cell):
            continue
        with Resident() as process:
            (small,), (large,) = (process.stream(cells.costs, cell, n_rows * k) for k in (2, 20))
        growths = (large[at] / max(small[at], 1e-9) for at in range(3))
        print(
            f"{cell.shape:14}{cell.model:13}{n_rows * 20:10,}{large[0]:8.2f}{large[1] / 1e6:7.0f}"
            "  time {:.1f}, memory {:.1f}, nodes {:.1f}".format(*growths),
            flush=True,
        )


def add_arguments(group):
    group.add_argument("--shapes", nargs="+", choices=SHAPES)
    group.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    group.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    group.add_argument("--patience", type=float, default=20, help="seconds for a peer's job")
    group.add_argument("--growth", action="store_true", help="time ten times the rows instead")
    group.add_argument("--chart", help="a picture file for the ratios of fit and predict")


def run(options):
    if options.growth:
        return _growth(options)
    allowed = {"gputree", *(options.peers or peers.LIBRARIES)}
    results = list(measure(chosen_cells(options), allowed, options.patience))
    show(results)
    if options.chart:
        chart.draw([each for each in results if each.input == "numpy"], options.chart)
