"""InceptionV3, where keras.applications has it."""

from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.inception import InceptionV3

__all__ = ["InceptionV3", "decode_predictions", "preprocess_input"]
