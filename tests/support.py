"""Helpers that several test files share."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from keras.src.backend.common import global_state
from PIL import Image

import keras_cnnfam as cf
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.layers.nesting import leaf_layers

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
FASHION = Path(cf.__file__).parent / "data/quickstart/fashion_mnist_slice.npz"

# One small member of each family.
FAMILIES = {
    "resnet": ("resnet8", {}),
    "resnet_v2": ("resnet164v2", {"depth": 11}),
    "resnet9": ("resnet9", {"width": 8}),
    "densenet": ("densenet_bc_40_12", {"depth": 16}),
    "squeezenet": ("squeezenet_simple_bypass", {}),
    "mobilenet": ("mobilenet_025", {"bn_momentum": 0.9}),
    "resnext": ("resnext29_8x64d", {"depth": 11, "cardinality": 2, "bottleneck_width": 4}),
    "senet": (
        "resnext29_8x64d",
        {"depth": 11, "cardinality": 1, "bottleneck_width": 8, "reduction": 16},
    ),
    "lenet": ("lenet5", {}),
    "alexnet": ("alexnet", {"initial_bias": 0.1}),
    "vgg": ("vgg11", {}),
    "allcnn": ("allcnn", {}),
    "googlenet": ("googlenet", {}),
    "inception_v2": ("inception_v2", {}),
    "inception_v3": ("inception_v3", {"bn_momentum": 0.9}),
    "inception_v4": ("inception_v4", {"bn_momentum": 0.9}),
    "inception_resnet": ("inception_resnet_v2", {"bn_momentum": 0.9}),
    "nasnet": ("nasnet_cifar", {"cells": 1, "filters": 4}),
    "xception": ("xception", {}),
    "mobilenet_v2": ("mobilenetv2_035", {}),
    "mobilenet_v3": ("mobilenetv3_small_050", {}),
    "mobilenet_v4": ("mobilenetv4_conv_small_050", {}),
    "efficientnet": ("efficientnet_b0", {}),
    "efficientnet_v2": ("efficientnetv2_b0", {}),
    "convnext": ("convnext_atto", {"layer_scale": 0.5}),
}
# One of these is enough for a quick test of the block that they share.
DEEP_AND_LATER = ("xception", "mobilenet_v2", "mobilenet_v4", "efficientnet", "efficientnet_v2")
# These have no small member.
INCEPTIONS = ("inception_v2", "inception_v3", "inception_v4", "inception_resnet")
# With fewer, BN on 1x1 maps divides by almost nothing, and rounding shows in the third digit.
CALIBRATION_IMAGES = 24
_LEAST_SIDES = {"alexnet": 39, "xception": 71, **dict.fromkeys(INCEPTIONS, 75)}


def families(slow=(*INCEPTIONS, *DEEP_AND_LATER, "nasnet", "resnet9")):
    marked = [pytest.param(f, marks=[pytest.mark.slow] if f in slow else []) for f in FAMILIES]
    return pytest.mark.parametrize("family", marked)


def small_side(family):
    return _LEAST_SIDES.get(family, 32)


def build(family, **arguments):
    name, defaults = FAMILIES[family]
    return cf.create_model(name, **(defaults | arguments))


@contextlib.contextmanager
def unfilled_weights():
    """Models built here have weights with shapes but no values, so large ones are cheap."""
    try:
        with keras.StatelessScope(initialize_variables=False):
            yield
    finally:
        # Keras would otherwise fill them all at the end of its next scope.
        global_state.set_global_attribute("uninitialized_variables", [])


def fashion(count):
    with np.load(FASHION) as arrays:
        return arrays["x_train"][:count, ..., None], arrays["y_train"][:count]


def pixels(*shape):
    return np.random.default_rng(1).integers(0, 256, shape).astype("float32")


def write_images(root, *names):
    """PNG files, whatever their suffix, each with other pixels."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(list(name.encode())).integers(0, 256, (5, 5, 3), "uint8")
        Image.fromarray(noise).save(root / name, "PNG")


def write_colours(root, counts):
    """Class folders of noisy photos that their colour tells apart."""
    rng = np.random.default_rng(list(root.name.encode()))
    for channel, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for number in range(count):
            image = rng.integers(0, 120, (36, rng.integers(30, 50), 3), "uint8")
            image[..., channel] += 130
            Image.fromarray(image).save(root / name / f"{number}.jpg")
    return root


def contents(split):
    pairs = [split.decode(record) for _, record in split.records()]
    return [image.numpy() for image, _ in pairs], [int(label) for _, label in pairs]


def paths_of(split):
    return [split.root / split.describe(position) for position in range(len(split))]


def colour_model(names, size=16):
    """Gives the class of the strongest channel, with a confidence that follows its lead."""
    model = keras.Sequential(
        [
            keras.Input((size, size, 3)),
            keras.layers.Conv2D(3, 1, use_bias=False),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(3, "softmax", use_bias=False),
        ]
    )
    model.set_weights([np.eye(3)[None, None], np.eye(3) / 50])
    attach_card(model, Card(View(size), tuple(names)))
    return model


def randomize_statistics(model):
    """Make BN more than an identity, so that a mix-up of its weights shows."""
    rng = np.random.default_rng(2)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(rng.uniform(0.7, 1.3, weight.shape))
        elif weight.name in ("beta", "moving_mean"):
            weight.assign(rng.normal(0, 0.1, weight.shape))
    return model


def calibrate(model, images, shift=0.5):
    """Give BN real statistics, without which an untrained net's signal fades or explodes."""
    norms = [x for x in leaf_layers(model) if isinstance(x, keras.layers.BatchNormalization)]
    momenta = [layer.momentum for layer in norms]
    for layer in norms:
        layer.momentum = 0.0
    randomize_statistics(model)
    for layer in norms:
        # With half of each ReLU off, a deep untrained net is chaotic, and amplifies rounding.
        layer.beta.assign(layer.beta + shift)
    model(images, training=True)
    for layer, momentum in zip(norms, momenta, strict=True):
        layer.momentum = momentum
    return model


def infer(model, images):
    return keras.tree.map_structure(np.asarray, model(images, training=False))


def tiny_recipe(data, **overrides):
    """A second or so of training. In a keyword, `__` stands for the dot of a recipe key."""
    values = {"data.source": data, "data.image_size": 14, "batch_size": 16, "epochs": 2}
    values |= {key.replace("__", "."): value for key, value in overrides.items()}
    if "steps" in values:
        del values["epochs"]
    return cf.get_recipe("quickstart", values)


def run_python(*arguments, env=None, cwd=None, python=sys.executable):
    """A fresh interpreter's output. Fails the test, with its error output, if it does."""
    done = subprocess.run(
        [python, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def open_runner(path):
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(model_content=path.read_bytes()).get_signature_runner()


def quick_first(first, *others):
    """Parameters of which only the first is among the quick tests."""
    rows = (each if isinstance(each, tuple) else (each,) for each in others)
    return [first, *(pytest.param(*row, marks=pytest.mark.slow) for row in rows)]
