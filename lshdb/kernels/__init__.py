"""What every numba kernel is built from: the decorators, pointers, vector steps and hashes."""
