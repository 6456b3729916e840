"""Holding a run to its thresholds, boundaries and baseline."""
