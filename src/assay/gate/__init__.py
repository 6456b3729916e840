"""From metrics to a verdict."""
