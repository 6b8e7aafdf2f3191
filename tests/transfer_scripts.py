"""Three ways to use keras.applications, with only the import, `weights` and scaling changed."""

import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

from keras_cnnfam.applications import ConvNeXtTiny, EfficientNetB0
from keras_cnnfam.applications.mobilenet_v3 import MobileNetV3Small, preprocess_input

SHAPE = (96, 96, 3)


def read(folder):
    found = keras.utils.image_dataset_from_directory(folder, image_size=SHAPE[:2], seed=0)
    return [np.concatenate(each) for each in zip(*found.as_numpy_iterator(), strict=True)]


def train(model, rate, epochs, count=None):
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(images[:count], labels[:count], batch_size=16, epochs=epochs, verbose=0)
    return model


def frozen_then_unfrozen():
    base = MobileNetV3Small(SHAPE, include_top=False, weights="imagenet")
    base.trainable = False
    inputs = keras.Input(SHAPE)
    x = base(preprocess_input(layers.RandomFlip("horizontal")(inputs)), training=False)
    x = layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x))
    model = train(keras.Model(inputs, layers.Dense(3, "softmax")(x)), 3e-3, 4)
    base.trainable = True
    for layer in base.layers[:-20]:
        layer.trainable = False
    return train(model, 1e-5, 1, 32)


def on_an_input_tensor():
    inputs = keras.Input(SHAPE)
    base = EfficientNetB0(include_top=False, input_tensor=inputs, weights="imagenet")
    base.trainable = False
    x = layers.GlobalAveragePooling2D(name="avg_pool")(base.get_layer("top_activation").output)
    x = layers.Dropout(0.2, name="top_dropout")(layers.BatchNormalization(momentum=0.8)(x))
    return train(keras.Model(inputs, layers.Dense(3, "softmax", name="pred")(x)), 3e-3, 2)


def in_a_sequential():
    base = ConvNeXtTiny(include_top=False, weights="fb_in22k", input_shape=SHAPE, pooling="avg")
    base.trainable = False
    return train(keras.Sequential([keras.Input(SHAPE), base, layers.Dense(3, "softmax")]), 3e-3, 1)


keras.utils.set_random_seed(0)
images, labels = read(Path(sys.argv[1]) / "train")
others = [each[:96] for each in read(Path(sys.argv[1]) / "test")]
for script in (frozen_then_unfrozen, on_an_input_tensor, in_a_sequential):
    print(script.__name__, script().evaluate(*others, batch_size=16, verbose=0)[1])
