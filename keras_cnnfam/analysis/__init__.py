"""Questions about a model that need no data."""
