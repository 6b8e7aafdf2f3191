"""Optimisers and schedules. Users reach them through `keras_cnnfam.training`.

They stand apart from the trainer because loading a compiled model needs them, and must not need
TensorFlow. Importing this package registers them with Keras.
"""

from keras_cnnfam.optimization import muon, optimizers, schedules

__all__ = ["muon", "optimizers", "schedules"]
