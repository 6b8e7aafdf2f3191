"""Giving numbers for an image."""
