"""Forests: the draws of each tree, and its packed form."""
