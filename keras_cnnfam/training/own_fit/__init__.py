"""Pieces of the trainer for a classifier in the user's own `fit()` or loop."""
