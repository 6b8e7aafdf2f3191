"""InceptionResNetV2, where keras.applications has it."""

from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.inception import InceptionResNetV2

__all__ = ["InceptionResNetV2", "decode_predictions", "preprocess_input"]
