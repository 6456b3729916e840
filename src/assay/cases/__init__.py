"""Cases, and the versioned sets that hold them."""
