"""Ingesting logged requests."""
