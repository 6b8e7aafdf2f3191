"""Model constructors, called like those of `keras.applications`."""

from keras_cnnfam.applications import (
    alexnet,
    allcnn,
    densenet,
    googlenet,
    inception,
    lenet,
    mobilenet,
    nasnet,
    resnet,
    resnet_v2,
    resnext,
    senet,
    squeezenet,
    vgg,
)
from keras_cnnfam.applications.alexnet import AlexNet
from keras_cnnfam.applications.allcnn import AllCNN
from keras_cnnfam.applications.densenet import (
    DenseNet121,
    DenseNet161,
    DenseNet169,
    DenseNet201,
    DenseNet264,
    DenseNetCIFAR,
)
from keras_cnnfam.applications.googlenet import GoogLeNet
from keras_cnnfam.applications.inception import InceptionResNetV2, InceptionV3, InceptionV4
from keras_cnnfam.applications.lenet import LeNet5
from keras_cnnfam.applications.mobilenet import MobileNet
from keras_cnnfam.applications.nasnet import NASNetCIFAR, NASNetLarge, NASNetMobile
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
from keras_cnnfam.applications.resnext import ResNeXt50, ResNeXt101, ResNeXtCIFAR
from keras_cnnfam.applications.senet import (
    SENet154,
    SEResNet50,
    SEResNet101,
    SEResNet152,
    SEResNeXt50,
    SEResNeXt101,
)
from keras_cnnfam.applications.squeezenet import SqueezeNet
from keras_cnnfam.applications.vgg import VGG11, VGG13, VGG16, VGG19

# The names that keras.applications gives these modules.
inception_v3 = inception_resnet_v2 = inception
resnet50 = resnet
vgg16 = vgg19 = vgg

__all__ = [
    "VGG11",
    "VGG13",
    "VGG16",
    "VGG19",
    "AlexNet",
    "AllCNN",
    "DenseNet121",
    "DenseNet161",
    "DenseNet169",
    "DenseNet201",
    "DenseNet264",
    "DenseNetCIFAR",
    "GoogLeNet",
    "InceptionResNetV2",
    "InceptionV3",
    "InceptionV4",
    "LeNet5",
    "MobileNet",
    "NASNetCIFAR",
    "NASNetLarge",
    "NASNetMobile",
    "ResNeXt50",
    "ResNeXt101",
    "ResNeXtCIFAR",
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
    "SENet154",
    "SEResNeXt50",
    "SEResNeXt101",
    "SEResNet50",
    "SEResNet101",
    "SEResNet152",
    "SqueezeNet",
    "alexnet",
    "allcnn",
    "densenet",
    "googlenet",
    "inception",
    "inception_resnet_v2",
    "inception_v3",
    "lenet",
    "mobilenet",
    "nasnet",
    "resnet",
    "resnet50",
    "resnet_v2",
    "resnext",
    "senet",
    "squeezenet",
    "vgg",
    "vgg16",
    "vgg19",
]
