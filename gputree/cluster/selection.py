"""Order statistics of spread values. Only the weights below some probes travel."""

from itertools import pairwise
from typing import Any

import numpy as np

from gputree.devices import to_host
from gputree.spread import kept, summed

_PROBE_BITS = 8  # of a value, which one round trip settles
_SIGN = np.uint64(1 << 63)


def _keys_of(values: np.ndarray) -> np.ndarray:
    """Integers that sort as the values do."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _values_of(keys: np.ndarray) -> np.ndarray:
    return np.where(keys & _SIGN, keys & ~_SIGN, ~keys).view(np.float64)


class _Sorted:
    """One worker's values, group by group."""

    def __init__(self, values: Any, weights: Any, groups: Any, n_groups: int) -> None:
        keys, weights = _keys_of(to_host(values)), to_host(weights)
        groups = np.zeros(len(keys), np.uint8) if groups is None else to_host(groups)
        # A stable sort of narrow integers is a radix sort.
        order = (
            np.minimum(groups, n_groups).astype(np.min_scalar_type(n_groups)).argsort(kind="stable")
        )
        borders = np.append(0, np.cumsum(np.bincount(groups, minlength=n_groups)[:n_groups]))
        self._keys, self._below = [], []
        for rows in (order[start:stop] for start, stop in pairwise(borders)):
            if weights is not None:
                rows = rows[keys[rows].argsort()]
                self._below.append(np.append(0, np.cumsum(weights[rows])))
            self._keys.append(np.sort(keys[rows]) if weights is None else keys[rows])

    def weigh(self, probes: np.ndarray) -> np.ndarray:
        """The weight of the keys up to each of `probes[group]`."""
        counts = [
            keys.searchsorted(own, "right") for keys, own in zip(self._keys, probes, strict=True)
        ]
        if self._below:
            counts = [below[own] for below, own in zip(self._below, counts, strict=True)]
        return np.array(counts, float)

    def weigh_digits(self, found: np.ndarray, shift: int) -> np.ndarray:
        """`[group, turn, digit]`: that of the keys up to `found` followed by this digit."""
        digits = np.arange(1 << _PROBE_BITS, dtype=np.uint64) << np.uint64(shift)
        return self.weigh(found[..., None] | digits | np.uint64((1 << shift) - 1))


class Selection:
    def __init__(self, values: Any, weights: Any, groups: Any, n_groups: int) -> None:
        """`weights` are whole numbers or None. Groups from `n_groups` on are left out."""
        self._sorted = kept(_Sorted, values, weights, groups, n_groups)
        everything = np.full((n_groups, 1), np.iinfo(np.uint64).max)
        self.totals = summed(_Sorted.weigh, self._sorted, everything)[:, 0]

    def reaching(self, wanted: np.ndarray) -> np.ndarray:
        """The least value up to which a group has each of the weights `wanted[group]`."""
        found = np.zeros(wanted.shape, np.uint64)
        for shift in reversed(range(0, 64, _PROBE_BITS)):
            below = summed(_Sorted.weigh_digits, self._sorted, found, shift)
            found |= (below >= wanted[..., None]).argmax(axis=2).astype(np.uint64) << np.uint64(
                shift
            )
        return _values_of(found)
