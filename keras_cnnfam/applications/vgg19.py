"""VGG19, where keras.applications has it."""

from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.vgg import VGG19

__all__ = ["VGG19", "decode_predictions", "preprocess_input"]
