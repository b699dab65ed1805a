"""The one grower. It hands batches of nodes to a backend and assembles the tree."""

from gputree.grow.grower import Growth, grow_trees

__all__ = ["Growth", "grow_trees"]
