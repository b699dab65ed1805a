import argparse

from bench import (
    accuracy,
    classic,
    cluster,
    data,
    grid,
    overheads,
    peers,
    pruning,
    settings,
    shipping,
    speed,
    tables,
)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m bench", description="gputree beside its peers.")
    sections = {
        "speed": speed,
        "grid": grid,
        "accuracy": accuracy,
        "overheads": overheads,
        "tables": tables,
        "settings": settings,
        "pruning": pruning,
        "classic": classic,
        "shipping": shipping,
        "cluster": cluster,
    }
    parser.add_argument("section", nargs="?", choices=sections, default="speed")
    parser.add_argument(
        "--model", choices=peers.MODELS, default="tree", help="for speed and accuracy"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--data", nargs="+", help=f"generated, {', '.join(data.REAL)}, or the path of HIGGS.csv.gz"
    )
    for_speed = parser.add_argument_group("speed")
    for_speed.add_argument(
        "--depth",
        nargs="+",
        type=lambda text: int(text) or None,
        help="0: no limit, which in boosting means 31 leaves",
    )
    for_speed.add_argument(
        "--peers", nargs="+", choices=peers.LIBRARIES, help="default: all installed"
    )
    for_speed.add_argument(
        "--timeout", type=int, default=300, help="seconds for one library's runs"
    )
    for_speed.add_argument("--rows", type=int, default=1_000_000, help="of the generated table")
    for_speed.add_argument("--predicted", type=int, default=500_000, help="its held-out rows")
    for_speed.add_argument("--features", type=int, default=28)
    for_speed.add_argument("--classes", type=int, default=2, help="0: regression")
    grid.add_arguments(parser.add_argument_group("grid"))
    for_accuracy = parser.add_argument_group("accuracy")
    for_accuracy.add_argument("--splits", type=int, default=5)
    for_accuracy.add_argument(
        "--settings",
        nargs="+",
        choices=accuracy.SETTINGS,
        help="default: all for a tree, else unlimited",
    )
    parser.add_argument_group("classic").add_argument(
        "--parts", nargs="+", choices=classic.PARTS, default=list(classic.PARTS)
    )
    for_cluster = parser.add_argument_group("cluster")
    for_cluster.add_argument("--part", choices=cluster.PARTS, default="speed")
    for_cluster.add_argument("--jobs", nargs="+", choices=cluster.JOBS, default=list(cluster.JOBS))
    for_cluster.add_argument("--no-peer", action="store_true", help="leave out xgboost.dask")
    options = parser.parse_args(arguments)
    usual = list(data.REAL)[:4] if options.section == "accuracy" else ["generated"]
    options.data = options.data or usual
    options.depth = options.depth or (
        [8, None] if options.model in ("tree", "boosting") else [None]
    )
    sections[options.section].run(options)


if __name__ == "__main__":
    main()
