"""The kinds of system that answer cases."""
