"""The `vgg` module, under a name that keras.applications has."""

from keras_cnnfam.applications.vgg import *  # noqa: F403
from keras_cnnfam.applications.vgg import __all__ as __all__
