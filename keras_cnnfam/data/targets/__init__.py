"""Data whose images have tags, numbers or places, rather than a class or boxes."""
