"""The named variants and pretrained checkpoints, and readers of other libraries' weights."""
