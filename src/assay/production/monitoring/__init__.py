"""Watching an eval over time, and raising alerts."""
