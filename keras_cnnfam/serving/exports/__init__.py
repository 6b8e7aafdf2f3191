"""Models in the formats that servers load."""
