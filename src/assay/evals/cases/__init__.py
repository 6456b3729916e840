"""Cases, and versioned sets of them."""
