"""The README's picture: `python examples/wine_picture.py tree.png`."""

import sys

from sklearn.datasets import load_wine

import gputree

X, y = load_wine(return_X_y=True, as_frame=True)
X = X.rename(columns={"od280/od315_of_diluted_wines": "absorbance"})
model = gputree.DecisionTreeClassifier(max_leaf_nodes=6).fit(X, y)
boxes = gputree.plot_tree(model, class_names=["Barolo", "Grignolino", "Barbera"])
boxes[0].figure.savefig(sys.argv[1], dpi=130)
