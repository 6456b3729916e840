"""Calls to models and services: sending, limiting, retrying and reading."""
