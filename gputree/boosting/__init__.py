"""Gradient boosting: the rounds, on whichever device."""
