"""Calling models and services."""
