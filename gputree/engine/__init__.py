"""What a tree is, written once: plain functions that both devices compile.

Nothing here knows about threads, blocks or launches. `cpu/` and `kernels/` only decide who calls
these functions on which rows.
"""
