"""Giving each image a vector."""
