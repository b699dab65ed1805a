"""Boosting on CPU threads.

A tree takes about a millisecond, which is too short to return to Python between its splits. So each
member of a *team* runs the whole loop in compiled code on its own rows, and they meet at barriers.
"""
