"""The generated table of the demo and the benchmarks."""

import numpy as np

N_INFORMATIVE = 12


def generated_table(
    n_rows: int, n_features: int = 28, n_classes: int = 2, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal float32 features and a noisy target: a number if `n_classes` is 0."""
    if n_features < N_INFORMATIVE:
        raise ValueError(f"The generated table needs at least {N_INFORMATIVE} features.")
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_features), dtype=np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) - 0.8
    y = signal + X[:, 4:N_INFORMATIVE].sum(axis=1) / 4 + random.standard_normal(n_rows)
    if n_classes == 0:
        return X, y
    borders = [0] if n_classes == 2 else np.quantile(y, np.arange(1, n_classes) / n_classes)
    return X, np.searchsorted(borders, y)
