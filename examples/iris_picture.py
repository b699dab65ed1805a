"""Iris to a picture, with the `plot` extra.

`python examples/iris_picture.py docs/tree.png` draws the README's.
"""

import sys

from sklearn.datasets import load_iris

import gputree


def main(path="tree.png"):
    iris = load_iris()
    names = {"feature_names": iris.feature_names, "class_names": iris.target_names}
    model = gputree.DecisionTreeClassifier(max_leaf_nodes=4).fit(iris.data, iris.target)
    print(gputree.export_text(model, **names))
    gputree.plot_tree(model, **names)[0].figure.savefig(path, dpi=130)
    print(f"The picture is in {path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
