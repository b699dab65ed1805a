"""A local cluster of worker processes beside one process, and beside `xgboost.dask`."""

import contextlib
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.base import clone

import gputree
from bench.lockstep import assert_same_model
from bench.measure import alternating_medians, status_bytes
from gputree.generated import generated_table

PARTITION_ROWS = 500_000
_BOOSTING = partial(gputree.HistGradientBoostingClassifier, early_stopping=False, random_state=0)
JOBS = {
    "depth-8": gputree.DecisionTreeClassifier(max_depth=8),
    "unlimited": gputree.DecisionTreeClassifier(),
    "forest": gputree.RandomForestClassifier(6, random_state=0),
    "boosting": _BOOSTING(),
    "boosting-depth-8": _BOOSTING(max_depth=8, max_leaf_nodes=None),
}
_ROUNDS = {"depth-8": 15, "unlimited": 3}
_XGBOOST = {
    "boosting": {"max_depth": 0, "max_leaves": 31, "grow_policy": "lossguide"},
    "boosting-depth-8": {"max_depth": 8},
}


@contextlib.contextmanager
def _cluster(n_workers, **options):
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "dashboard_address": None, **options}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        yield client


def _seeds(n_rows):
    return range(-(-n_rows // PARTITION_ROWS))


def _in_memory(n_rows):
    parts = (generated_table(PARTITION_ROWS, seed=seed) for seed in _seeds(n_rows))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _on_workers(n_rows):
    import dask
    import dask.array as da
    from distributed import wait

    parts = [dask.delayed(generated_table)(PARTITION_ROWS, seed=seed) for seed in _seeds(n_rows)]
    X = da.concatenate([da.from_delayed(own[0], (PARTITION_ROWS, 28), np.float32) for own in parts])
    y = da.concatenate([da.from_delayed(own[1], (PARTITION_ROWS,), np.int64) for own in parts])
    persisted = dask.persist(X, y)
    wait(persisted)
    return persisted


def _xgboost(client, X, y, job):
    from xgboost import dask as xgboost

    settings = {"objective": "binary:logistic", "eta": 0.1, "tree_method": "hist", **_XGBOOST[job]}
    return xgboost.train(client, settings, xgboost.DaskQuantileDMatrix(client, X, y), 100)[
        "booster"
    ]


def speed(options):
    whole, (X_test, y_test) = _in_memory(options.rows), generated_table(200_000, seed=10**6)
    print(f"{len(whole[1]):,} × 28: two workers of one thread, and one process of two")
    with _cluster(2) as client:
        spread = _on_workers(options.rows)
        for job in options.jobs:
            alone, together = clone(JOBS[job]).set_params(n_jobs=2), clone(JOBS[job])
            alone.fit(whole[0][:300_000], whole[1][:300_000])
            together.fit(spread[0][: 2 * PARTITION_ROWS], spread[1][: 2 * PARTITION_ROWS])
            fits = partial(alone.fit, *whole), partial(together.fit, *spread)
            one, two = alternating_medians(*fits, rounds=_ROUNDS.get(job, 1))
            assert_same_model(alone, together)
            print(
                f"  {job:17} process {one:6.2f} s  cluster {two:6.2f} s  ratio {two / one:.2f}",
                flush=True,
            )
            if job in _XGBOOST and not options.no_peer:
                started, booster = time.perf_counter(), _xgboost(client, *spread, job)
                theirs = time.perf_counter() - started
                scores = (
                    together.score(X_test, y_test),
                    np.mean((booster.inplace_predict(X_test) > 0.5) == y_test),
                )
                print(
                    f"    xgboost.dask {theirs:.1f} s, {theirs / two:.1f} times as long;", end=" "
                )
                print("accuracy {:.4f} against its {:.4f}".format(*scores), flush=True)


@contextlib.contextmanager
def _counting():
    """The client's round trips and bytes, and all the bytes that cross this machine's sockets."""
    import psutil

    from gputree.cluster import crew

    counts, ask, flush = Counter(), crew.ask, crew.Crew.flush

    async def counted_ask(rpc, address, method, *messages):
        reply = await ask(rpc, address, method, *messages)
        counts["client"] += sum(map(len, messages)) + len(reply or b"")
        return reply

    def counted_flush(*arguments):
        counts["trips"] += 1
        return flush(*arguments)

    before = psutil.net_io_counters().bytes_sent
    with (
        mock.patch.object(crew, "ask", counted_ask),
        mock.patch.object(crew.Crew, "flush", counted_flush),
    ):
        yield counts
    counts["all"] = psutil.net_io_counters().bytes_sent - before


def traffic(options):
    """An ensemble's tree is the difference between a longer fit and a shorter one."""
    for n_workers in (2, 4):
        print(f"{options.rows:,} × 28 on {n_workers} workers, for each tree")
        with _cluster(n_workers, memory_limit="12GB"):
            spread = _on_workers(options.rows)
            for job in options.jobs:
                model, found = clone(JOBS[job]), []
                length = {"n_estimators": (1, 2), "max_iter": (1, 21)}
                name = next((own for own in length if hasattr(model, own)), None)
                for count in length.get(name, [None]):
                    with _counting() as counts:
                        model.set_params(**{name: count} if name else {}).fit(*spread)
                    found.append(counts)
                counts, n_trees = (
                    (found[1] - found[0], length[name][1] - 1) if name else (found[0], 1)
                )
                trips, client, every = (counts[key] / n_trees for key in ("trips", "client", "all"))
                print(
                    f"  {job:17} {trips:5.0f} round trips  {client / 1e6:6.1f} MB with the client  "
                    f"{max(0, every - client) / 1e6:6.1f} MB between workers",
                    flush=True,
                )


def _peak_bytes():
    return status_bytes("VmHWM")


def spill(options):
    """A Parquet table of twice a worker's memory limit, on four workers."""
    import dask.dataframe as dd
    import pyarrow
    import pyarrow.parquet

    with tempfile.TemporaryDirectory() as folder:
        for seed in _seeds(options.rows):
            X, y = generated_table(PARTITION_ROWS, seed=seed)
            table = pyarrow.table({**{f"x{n}": column for n, column in enumerate(X.T)}, "y": y})
            pyarrow.parquet.write_table(table, f"{folder}/{seed:04}.parquet", use_dictionary=False)
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        print(f"{size / 1e9:.2f} GB of Parquet, on four workers of {size / 2e9:.2f} GB each")
        for job in options.jobs:
            model = clone(JOBS[job])
            model.set_params(
                **{"forest": {"n_estimators": 1}}.get(
                    job, {"max_iter": 10} if job in _XGBOOST else {}
                )
            )
            with _cluster(4, memory_limit=size // 2) as client:
                frame, workers = dd.read_parquet(folder), set(client.nthreads())
                started = time.perf_counter()
                model.fit(frame.drop(columns="y"), frame["y"])
                seconds, peaks = time.perf_counter() - started, client.run(_peak_bytes)
                assert set(peaks) == workers, "a worker was restarted"
            whole = pyarrow.parquet.read_table(folder)
            assert_same_model(clone(model).fit(whole.drop_columns("y"), whole["y"]), model)
            del whole
            peak = max(peaks.values()) / 1e9
            print(
                f"  {job:17} {seconds:5.0f} s, the same model, peak {peak:.2f} GB",
                flush=True,
            )


PARTS = {"speed": speed, "traffic": traffic, "spill": spill}


def run(options):
    PARTS[options.part](options)
