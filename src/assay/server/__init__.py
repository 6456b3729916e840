"""Finding, starting and watching a Prefect server."""
