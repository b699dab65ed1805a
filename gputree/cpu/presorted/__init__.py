"""Exact search in nodes of any size, for what histograms cannot serve.

Absolute error has no sums to add up, and a wide sparse table's histograms would be nearly all
zeros. Here each feature's nonzero values are sorted once, and every split divides those lists.
"""

from gputree.cpu.presorted.backend import PresortedBackend

__all__ = ["PresortedBackend"]
