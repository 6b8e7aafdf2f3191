import keras
import numpy as np
import pytest
from keras import layers
from support import build, infer, pixels

import keras_cnnfam as cf


def test_cost_by_hand_through_nested_and_shared_layers():
    shared = layers.Conv2D(4, 3, padding="same", groups=2, name="shared")
    inner = keras.Sequential([keras.Input((8, 6, 4)), layers.SeparableConv2D(5, 3, strides=2)])
    images = keras.Input((8, 6, 4))
    x = inner(shared(shared(images)) * 2)
    model = keras.Model(images, layers.Dense(7)(layers.Flatten()(x)))
    cost = cf.cost(model)
    assert cost.macs == 2 * 48 * (9 * 2 * 4) + 6 * (9 * 4 + 4 * 5) + 30 * 7
    assert cost.params == sum(row.params for row in cost.layers) == 76 + 61 + 217
    uses = [(row.params, row.output_shape) for row in cost.layers if row.name == "shared"]
    assert uses == [(76, (8, 6, 4)), (0, (8, 6, 4))]
    assert "7,458" in str(cost)


def test_cost_of_an_unknown_size():
    model = build("resnet", include_top=False)
    assert cf.cost(model, (64, 64, 3)).macs == 4 * cf.cost(model).macs
    with pytest.raises(ValueError, match="Pass input_shape"):
        cf.cost(keras.Sequential([keras.Input((None, None, 3)), layers.Conv2D(1, 1)]))


def test_cost_warns_of_kernels_that_it_cannot_count():
    with pytest.warns(UserWarning, match="not counted"):
        cf.cost(keras.Sequential([keras.Input((4, 4, 3)), layers.Conv2DTranspose(1, 3)]))


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("resnet18", {1: 64, 2: 64, 3: 128, 4: 256, 5: 512}),
        ("resnet50v2", {1: 64, 2: 256, 3: 512, 4: 1024, 5: 2048}),
        ("densenet121", {1: 64, 2: 256, 3: 512, 4: 1024, 5: 1024}),
        ("mobilenet_shallow", {1: 64, 2: 128, 3: 256, 4: 512, 5: 1024}),
        ("resnet8", {0: 16, 1: 32, 2: 64}),
    ],
)
def test_level_k_has_stride_2_to_the_k(name, channels):
    levels = cf.features(cf.create_model(name, input_shape=(64, 96, 3))).output
    assert {key: level.shape[1:] for key, level in levels.items()} == {
        f"C{k}": (64 >> k, 96 >> k, width) for k, width in channels.items()
    }


def test_features_survive_a_plain_save(tmp_path):
    model = build("densenet", include_top=False)
    model.save(tmp_path / "m.keras")
    pyramid, images = cf.features(keras.saving.load_model(tmp_path / "m.keras")), pixels(2, 9, 9, 3)
    np.testing.assert_allclose(infer(pyramid, images)["C2"], infer(model, images), atol=1e-5)
    with pytest.raises(ValueError, match="no feature levels"):
        cf.features(keras.Sequential([keras.Input((9, 9, 3)), keras.layers.Conv2D(1, 1)]))
