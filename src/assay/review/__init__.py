"""Where people label answers."""
