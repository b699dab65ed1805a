"""Dask arrays and DataFrames as lists of partitions."""

from typing import Any

import numpy as np
from dask.base import collections_to_expr


def is_frame(collection: Any) -> bool:
    """A DataFrame or a Series."""
    return hasattr(collection, "divisions")


def header_of(X: Any) -> Any:
    """A row of missing values with the table's columns."""
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(
            "X must be a Dask DataFrame or a 2D Dask array, with a known number of columns."
        )
    return X._meta.reindex([0]) if is_frame(X) else np.full((1, X.shape[1]), np.nan)


def partitions_of(*collections: Any) -> list[list[Any]]:
    """Each one's delayed partitions, of whole rows.

    Optimizing each by itself would repeat the steps that they share, and a repeated shuffle need
    not give the same order. So frames are simplified together, which drops the unused columns.
    """
    if all(map(is_frame, collections)):
        from dask.dataframe.dask_expr import new_collection

        together = collections_to_expr(list(collections)).simplify()
        collections = tuple(
            map(new_collection, together.operands if collections[1:] else [together])
        )
    whole_rows = (
        own if is_frame(own) or own.ndim < 2 else own.rechunk({1: -1}) for own in collections
    )
    listed = (own.to_delayed(optimize_graph=False) for own in whole_rows)
    return [own if isinstance(own, list) else own.ravel().tolist() for own in listed]
