"""Prefect tasks: thin wrappers of the library that own retries and timeouts."""
