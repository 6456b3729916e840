"""Alerts from scheduled runs."""
