"""Model constructors, called like those of `keras.applications`."""

from keras_cnnfam.applications import densenet, mobilenet, resnet, resnet_v2, squeezenet
from keras_cnnfam.applications.densenet import (
    DenseNet121,
    DenseNet161,
    DenseNet169,
    DenseNet201,
    DenseNet264,
    DenseNetCIFAR,
)
from keras_cnnfam.applications.mobilenet import MobileNet
from keras_cnnfam.applications.resnet import (
    ResNet18,
    ResNet34,
    ResNet50,
    ResNet101,
    ResNet152,
    ResNetCIFAR,
)
from keras_cnnfam.applications.resnet_v2 import (
    ResNet50V2,
    ResNet101V2,
    ResNet152V2,
    ResNet200V2,
    ResNetCIFARV2,
)
from keras_cnnfam.applications.squeezenet import SqueezeNet

__all__ = [
    "DenseNet121",
    "DenseNet161",
    "DenseNet169",
    "DenseNet201",
    "DenseNet264",
    "DenseNetCIFAR",
    "MobileNet",
    "ResNet18",
    "ResNet34",
    "ResNet50",
    "ResNet50V2",
    "ResNet101",
    "ResNet101V2",
    "ResNet152",
    "ResNet152V2",
    "ResNet200V2",
    "ResNetCIFAR",
    "ResNetCIFARV2",
    "SqueezeNet",
    "densenet",
    "mobilenet",
    "resnet",
    "resnet_v2",
    "squeezenet",
]
