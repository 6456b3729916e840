"""The judge and its criteria."""
