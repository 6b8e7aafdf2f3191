"""Equal counts do not prove equal wiring. keras.applications shares three of our networks."""

import re

import keras
import numpy as np
import pytest
from support import infer, pixels, randomize_statistics

import keras_cnnfam as cf


def weighted(model):
    return [layer for layer in model.layers if layer.weights]


def resnet_name(ours):
    if ours.startswith("stage"):
        stage, rest = re.fullmatch(r"stage(\d)_(.*)", ours).groups()
        return f"conv{int(stage) + 1}_{rest.replace('shortcut', '0')}"
    return ours.replace("stem", "conv1")


@pytest.mark.parametrize(
    ("name", "peer_class", "arguments", "size"),
    [
        ("resnet50", keras.applications.ResNet50, {"stem_pool": "torch"}, (64, 75)),
        ("densenet121", keras.applications.DenseNet121, {}, (64, 75)),
        ("mobilenet", keras.applications.MobileNet, {}, (64, 96)),
    ],
)
def test_features_equal_those_of_keras_applications(name, peer_class, arguments, size):
    options = {"include_top": False, "weights": None, "input_shape": (*size, 3)}
    ours = cf.create_model(name, include_preprocessing=False, bn_momentum=0, **options, **arguments)
    peer = peer_class(**options)
    # Real moving statistics, without which the signal fades on its way through MobileNet.
    randomize_statistics(ours)(pixels(8, *size, 3) / 128 - 1, training=True)
    sources = weighted(ours)
    targets = weighted(peer)
    if name == "resnet50":
        targets = [peer.get_layer(resnet_name(layer.name)) for layer in sources]
    for source, target in zip(sources, targets, strict=True):
        if getattr(target, "epsilon", None) == 1.001e-5:
            target.epsilon = 1e-5
        # The peer's ResNet has biases as well, which stay zero.
        target.set_weights(source.get_weights() + target.get_weights()[len(source.weights) :])
    images = pixels(2, *size, 3) / 128 - 1
    expected = infer(peer, images)
    assert np.abs(expected[0] - expected[1]).max() > 1e-3 * np.ptp(expected)
    np.testing.assert_allclose(infer(ours, images), expected, atol=1e-4 * np.ptp(expected))
