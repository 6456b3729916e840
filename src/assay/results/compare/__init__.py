"""Comparing two runs, and baselines."""
