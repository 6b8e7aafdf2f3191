"""What we store: the card, `.keras` and `.cnnz` files, and versioned records."""
