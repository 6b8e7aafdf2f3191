"""The `resnet` module, under a name that keras.applications has."""

from keras_cnnfam.applications.resnet import *  # noqa: F403
from keras_cnnfam.applications.resnet import __all__ as __all__
