"""The pruning path and cross-validation, in units of our own fit."""

from functools import partial

from sklearn import tree as sklearn_tree

from bench.measure import alternating_medians, median_seconds
from gputree import DecisionTreeClassifier
from gputree.generated import generated_table
from gputree.pruning.path import impurity_costs, weakest_links


def run(options):
    model = DecisionTreeClassifier(device=options.device)
    for rows in (options.rows // 10, options.rows, options.rows * 4):
        X, y = generated_table(rows)
        tree = model.fit(X, y).tree_
        fit, path = alternating_medians(
            partial(model.fit, X, y), lambda tree=tree: weakest_links(tree, impurity_costs(tree))
        )
        print(
            f"path of {tree.node_count:>9,} nodes: {path * 1e3:5.1f} ms, {path / fit:.3f} of a fit"
        )
    (X, y), n_train = generated_table(300_000), 200_000
    train, test = (X[:n_train], y[:n_train]), (X[n_train:], y[n_train:])
    chosen = DecisionTreeClassifier(ccp_alpha="cv", device=options.device).fit(*train)
    once, folds = alternating_medians(
        partial(model.fit, *train), partial(chosen.fit, *train), rounds=9
    )
    theirs = median_seconds(partial(sklearn_tree.DecisionTreeClassifier().fit, *train), 1)
    print(
        f'ccp_alpha="cv" on {n_train:,} rows: {folds:.2f} s, {folds / once:.1f} single fits; '
        f"one fit of scikit-learn's takes {theirs / folds:.1f} times as long"
    )
    for name, each in (("unpruned", model), ("cv", chosen)):
        print(f"  {name:9}{each.get_n_leaves():7,} leaves, accuracy {each.score(*test):.4f}")
