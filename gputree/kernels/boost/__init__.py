"""Boosting on a GPU. Slopes, predictions and rows stay there; only nodes and cuts come back."""
