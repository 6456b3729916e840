"""The record as an auditor sees it: archive, verification and purges."""
