"""From stored rows to figures."""
