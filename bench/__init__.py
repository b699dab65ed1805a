"""Benchmarks and the GPU check. Run `python -m bench --help` from the checkout."""
