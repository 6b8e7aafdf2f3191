import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_cnnfam.training.on_tensorflow.adamw import AdamW


def trained(kind, strategy, xla):
    with strategy.scope():
        weights = [keras.Variable(np.linspace(-1, 1, 6, dtype="float32"), name=x) for x in "ab"]
        rate = keras.optimizers.schedules.CosineDecay(0.1, 6)
        optimizer = kind(rate, weight_decay=0.5, global_clipnorm=1.0, name="adamw")
        optimizer.exclude_from_weight_decay(weights[1:])
        optimizer.build(weights)

    def descend():
        optimizer.apply([tf.sin(3 * weight.value) for weight in weights], weights)

    step = tf.function(lambda: strategy.run(descend), jit_compile=xla, autograph=False)
    for _ in range(5):
        step()
    return {each.path: each.numpy() for each in (*weights, *optimizer.variables)}


@pytest.mark.parametrize("how", ["alone", "xla", "mirrored"])
def test_it_keeps_the_same_state_as_stock_adamw(how, mirrored):
    strategy = mirrored if how == "mirrored" else tf.distribute.get_strategy()
    ours, stock = (trained(x, strategy, how == "xla") for x in (AdamW, keras.optimizers.AdamW))
    assert list(ours) == list(stock)
    for name, values in stock.items():
        np.testing.assert_allclose(ours[name], values, atol=1e-5, err_msg=name)
    assert np.abs(stock["a"] - stock["b"]).max() > 0.01
