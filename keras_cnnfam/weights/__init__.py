"""Pretrained weights: the catalogue, verified downloads, and other libraries' arrays."""
