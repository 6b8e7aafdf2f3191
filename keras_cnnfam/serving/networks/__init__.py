"""A model as `Predictor` runs it: in a light runtime if it can be, and otherwise on Keras."""
