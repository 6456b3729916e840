"""Reading files as people save and type them."""
