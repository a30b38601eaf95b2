"""Candidates and the exact check: one copy, for the index and for corpus jobs."""
