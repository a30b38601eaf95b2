"""Measures lshdb beside its peers. Run `python -m tools.benchmark --help` in the checkout."""
