"""The papers' datasets, with the augmentation that most of them use."""

from keras_cnnfam.recipes.schema import Data

CIFAR10 = Data("tfds:cifar10", 10, 32, "pad_crop", normalization="channel")
CIFAR100 = Data("tfds:cifar100", 100, 32, "pad_crop", normalization="channel")
SVHN = Data("tfds:svhn_cropped", 10, 32, "none", tfds_train_split="train+extra")
IMAGENET = Data("tfds:imagenet2012", 1000, 224, "fb")
MNIST = Data("tfds:mnist", 10, 32, "lenet")
