"""Walks over any Keras model, whatever its family: cost, features, tracing, folding."""
