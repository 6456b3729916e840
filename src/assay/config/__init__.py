"""The eval file."""
