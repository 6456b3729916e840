"""A run from its request to its published rows."""
