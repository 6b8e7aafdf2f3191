"""VGG16, where keras.applications has it."""

from keras_cnnfam.applications.imagenet_utils import decode_predictions, preprocess_input
from keras_cnnfam.applications.vgg import VGG16

__all__ = ["VGG16", "decode_predictions", "preprocess_input"]
