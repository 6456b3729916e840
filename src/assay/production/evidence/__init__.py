"""The archive for auditors, verification and purging."""
