"""All that an eval file can name, and the file itself."""
