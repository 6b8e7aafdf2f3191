import keras
import numpy as np
import pytest
import tensorflow as tf
from support import build, infer, pixels, unfilled_weights

import keras_cnnfam as cf

IMAGES, LABELS = pixels(4, 12, 12, 3), np.eye(3, dtype="float32")[[0, 1, 2, 0]]


def with_a_head():
    return build("nasnet", aux_heads=True, drop_path=0.0, input_shape=(12, 12, 3), classes=3)


@pytest.mark.parametrize(
    ("name", "weights", "tapped"),
    [
        ("googlenet", [1, 0.3, 0.3], [(14, 14, 512), (14, 14, 528)]),
        ("inception_v3", [1, 0.4], [(17, 17, 768)]),
        ("nasnet_mobile", [1, 0.4], [(14, 14, 528)]),
    ],
)
def test_heads_have_their_papers_places_and_weights(name, weights, tapped):
    with unfilled_weights():
        model = cf.create_model(name, aux_heads=True)
    assert cf.training.loss_weights(model) == weights
    pools = [model.get_layer(f"aux{number}_pool") for number in range(1, len(weights))]
    assert [pool.input.shape[1:] for pool in pools] == tapped


@pytest.mark.slow
def test_the_trainers_step_is_that_of_fit_with_the_loss_weights():
    model = with_a_head()
    start, weights = model.get_weights(), cf.training.loss_weights(model)
    model.compile(keras.optimizers.SGD(0.01), ["categorical_crossentropy"] * 2, weights)
    model.train_on_batch(IMAGES, [LABELS] * 2)
    expected = model.get_weights()
    assert model.get_layer("aux1_logits").bias.numpy().any()

    model.set_weights(start)
    step = cf.training.TrainStep(model, keras.optimizers.SGD(0.01))
    step(step.feed(tf.data.Dataset.from_tensors((IMAGES, LABELS))))
    for found, wanted in zip(model.get_weights(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.slow
def test_an_export_has_no_heads_and_a_saved_model_keeps_them(tmp_path):
    model = with_a_head()
    cf.save(model, tmp_path / "m.keras")
    reloaded = cf.load(tmp_path / "m.keras")
    assert cf.training.loss_weights(reloaded) == [1, 0.4]
    cf.export(reloaded, tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    outputs = served.signatures["serving_default"](images=IMAGES)
    assert list(outputs) == ["probabilities"]
    np.testing.assert_allclose(outputs["probabilities"], infer(model, IMAGES)[0], atol=1e-5)
    names = [variable.name for variable in served.weights]
    assert any("logits" in name for name in names)
    assert not any("aux" in name for name in names)
