"""Baselines, and paired comparison of two sets of results."""
