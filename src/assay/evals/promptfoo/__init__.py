"""Turning a promptfoo config into an eval."""
