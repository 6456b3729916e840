"""A stored run: its record, comparisons, gate and findings."""
