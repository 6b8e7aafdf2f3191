"""The families' building blocks, as serialisable Keras layers for channels-last images.

`block(x)` adds one nested layer to a model; `block.inline(x)` lays the same wiring out flat.
Every block takes `activation`, in place of its ReLU: a Keras name, a function or a layer.
"""

from keras_cnnfam.layers import dilated_pooling, pixel_activation, resize_like, reviving_relu  # noqa: F401  (register classes)
from keras_cnnfam.layers.batch_norm import BatchNormalization
from keras_cnnfam.layers.convnext import ConvNeXtBlock
from keras_cnnfam.layers.dense import DenseBlock, Transition
from keras_cnnfam.layers.detection import detector, maps  # noqa: F401  (register their classes)
from keras_cnnfam.layers.fire import Fire
from keras_cnnfam.layers.inception import InceptionModule, InceptionResidual
from keras_cnnfam.layers.inverted_residual import InvertedResidual
from keras_cnnfam.layers.local_response import LocalResponseNormalization
from keras_cnnfam.layers.nas_cell import NASCell
from keras_cnnfam.layers.residual import BottleneckBlock, ResidualBlock
from keras_cnnfam.layers.separable import SeparableBlock
from keras_cnnfam.layers.squeeze_excite import SqueezeExcite

__all__ = ["BottleneckBlock", "DenseBlock", "Fire", "ResidualBlock", "SeparableBlock", "Transition"]
__all__ += ["InceptionModule", "InceptionResidual", "NASCell", "SqueezeExcite"]
__all__ += ["ConvNeXtBlock", "InvertedResidual"]
__all__ += ["BatchNormalization", "LocalResponseNormalization"]
