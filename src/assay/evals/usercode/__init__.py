"""Running users' own Python functions: systems, checks and tools."""
