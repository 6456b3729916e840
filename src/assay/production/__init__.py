"""What comes back from production: logs, feedback and workflow figures."""
