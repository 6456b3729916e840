"""Feedback, and the cases that are made from it."""
