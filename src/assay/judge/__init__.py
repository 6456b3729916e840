"""The judge, and the criteria that it answers."""
