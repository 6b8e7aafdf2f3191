"""The `inception` module, under a name that keras.applications has."""

from keras_cnnfam.applications.inception import *  # noqa: F403
from keras_cnnfam.applications.inception import __all__ as __all__
