"""Forests: the draws of each tree, growing them in batches, and keeping them small."""
