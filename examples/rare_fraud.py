"""A rare class and missing values, pruned by cross-validation. Needs pandas."""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import gputree


def payments(n_rows=6000):
    """Made up. Fraud is mostly large payments online, from accounts that are new or unknown."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "amount": random.lognormal(4, 1, n_rows).round(2),
            "account_days": random.integers(2000, size=n_rows),
            "channel": random.choice(["shop", "online", "phone", None], n_rows),
            "hour": random.integers(24, size=n_rows),
        }
    )
    X["account_days"] = X.account_days.mask(random.random(n_rows) < 0.15)
    is_risky = (X.amount > 60) & (X.channel == "online") & ~(X.account_days > 400)
    is_fraud = random.random(n_rows) < np.where(is_risky, 0.7, 0.003)
    return X, pd.Series(np.where(is_fraud, "fraud", "honest"), name="actual")


def main():
    X, y = payments()
    print(f"{(y == 'fraud').mean():.1%} fraud; {X.isna().any(axis=1).mean():.0%} of rows have gaps")
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

    # The weights make a missed fraud count for more than a false alarm, in pruning too.
    model = gputree.DecisionTreeClassifier(class_weight="balanced", ccp_alpha="1se")
    model.fit(X_train, y_train)
    grown = model.complexity_table_["n_splits"][-1] + 1
    print(f"Cross-validation kept {model.get_n_leaves()} of {grown} leaves.\n")
    print("The rules, with shares that count the class weights:")
    print(gputree.export_rules(model))
    print(pd.crosstab(y_test, model.predict(X_test), colnames=["predicted"]))


if __name__ == "__main__":
    main()
