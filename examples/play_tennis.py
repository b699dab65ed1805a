"""Quinlan's fourteen Saturday mornings: ID3, gain by gain, and C4.5's rules."""

import pandas as pd

import gputree

DAYS = pd.DataFrame(
    [
        ("sunny", "hot", "high", "weak", "no"),
        ("sunny", "hot", "high", "strong", "no"),
        ("overcast", "hot", "high", "weak", "yes"),
        ("rain", "mild", "high", "weak", "yes"),
        ("rain", "cool", "normal", "weak", "yes"),
        ("rain", "cool", "normal", "strong", "no"),
        ("overcast", "cool", "normal", "strong", "yes"),
        ("sunny", "mild", "high", "weak", "no"),
        ("sunny", "cool", "normal", "weak", "yes"),
        ("rain", "mild", "normal", "weak", "yes"),
        ("sunny", "mild", "normal", "strong", "yes"),
        ("overcast", "mild", "high", "strong", "yes"),
        ("overcast", "hot", "normal", "weak", "yes"),
        ("rain", "mild", "high", "strong", "no"),
    ],
    columns=["outlook", "temperature", "humidity", "wind", "play"],
)
X, y = DAYS.drop(columns="play"), DAYS["play"]


def main():
    model = gputree.ID3Classifier().fit(X, y)
    print(f"Entropy at the root: {model.tree_.impurity[0]:.3f} bits\n")
    print(pd.DataFrame(model.explain_split(0, X, y)).drop(columns="test").round(3), "\n")
    print(gputree.export_text(model))
    print(gputree.C45Classifier(rules=True).fit(X, y).rules_)


if __name__ == "__main__":
    main()
