"""The formulas and decisions of gradient boosting, for both devices."""
