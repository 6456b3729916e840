"""Running a flow: which Prefect server it reports to, and how it is stopped."""
