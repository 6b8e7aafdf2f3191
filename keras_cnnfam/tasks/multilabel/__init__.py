"""Giving each image any number of tags."""
