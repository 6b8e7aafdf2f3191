"""The state that a model keeps on each replica of a `tf.distribute` strategy."""

from typing import Any

import keras

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.layers.nesting import batch_norms

# How far apart the replicas' counts of random draws start. No run gets this far.
_DRAWS_APART = 10**12


def synchronize_batch_norm(model: keras.Model, synchronized: bool = True) -> None:
    """Make every BN layer take its statistics over all devices. Call it before `compile`.

    This is for TensorFlow. On JAX, BN always sees the whole batch.

    Args:
        model: Any Keras model. It is changed in place.
        synchronized: False undoes it.

    Example:
        model = cf.create_model("resnet8")
        cf.training.synchronize_batch_norm(model)
    """
    if synchronized and keras.config.backend() != "tensorflow":
        raise UsageError("Only the TensorFlow backend has BN statistics to synchronise.")
    for layer in batch_norms(model):
        layer.synchronized = synchronized


def separate_random_draws(model: keras.Model) -> None:
    """Give each replica its own stretch of every layer's random sequence. Harmless to repeat."""
    if keras.config.backend() != "tensorflow":
        return
    import tensorflow as tf

    strategy = model.distribute_strategy
    states = [v for v in model.variables if v.name == "seed_generator_state"]
    if strategy.num_replicas_in_sync == 1 or not states:
        return
    # The first replica's, which is what a checkpoint holds.
    firsts = [(seed, draws % _DRAWS_APART) for seed, draws in (state.numpy() for state in states)]

    def on_replica() -> None:
        replica = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int64)
        for state, (seed, draws) in zip(states, firsts, strict=True):
            state.assign(tf.stack([seed, replica * _DRAWS_APART + draws]))

    tf.function(lambda: strategy.run(on_replica), autograph=False)()


class DistinctDropout(keras.callbacks.Callback):
    """A callback that gives each device its own dropout masks.

    Under a `tf.distribute` strategy, Keras gives all of them the same ones.

    Example:
        callbacks = [cf.training.DistinctDropout()]
    """

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        separate_random_draws(self.model)
