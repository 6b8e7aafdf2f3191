"""Training speed of our applications against the same graphs with stock Keras layers.

python benchmarks/fused_batch_norm.py

Both run in this process through plain `fit()`, in float32 with oneDNN on, in alternating rounds
after a warm-up. Run it on an idle machine.
"""

import os
import statistics
import time
from collections.abc import Callable

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import keras
import tensorflow as tf

import keras_cnnfam as cf

ROUNDS = 7
# Model, batch size, steps in a round
CASES = (("resnet20", 128, 12), ("mobilenet", 16, 5))


def make_timer(model: keras.Model, batch_size: int, steps: int) -> Callable[[], float]:
    """A function that trains for one round and returns images per second."""
    images = tf.random.uniform((batch_size, *model.input_shape[1:]), maxval=255)
    labels = tf.range(batch_size) % model.output_shape[-1]
    batches = tf.data.Dataset.from_tensors((images, labels)).repeat(steps + 1)
    optimizer = keras.optimizers.SGD(0.01, momentum=0.9)
    model.compile(optimizer, "sparse_categorical_crossentropy", jit_compile=False)

    def one_round() -> float:
        # Steps alone: closing a dataset can stall for seconds, whichever model read it.
        times = []
        clock = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: times.append(time.perf_counter())
        )
        model.fit(batches, shuffle=False, verbose=0, callbacks=[clock])
        return batch_size * steps / (times[-1] - times[0])

    one_round()
    return one_round


def describe(values: tuple[float, ...], digits: int) -> str:
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def main() -> None:
    print(f"Medians (range) of {ROUNDS} rounds")
    for name, batch_size, steps in CASES:
        ours = cf.create_model(name)
        # Our configs name the stock layers, so Keras rebuilds the graph with those.
        stock = keras.Model.from_config(ours.get_config())
        if any(isinstance(layer, cf.layers.BatchNormalization) for layer in stock.layers):
            raise RuntimeError("The baseline has fused layers.")
        stock.set_weights(ours.get_weights())
        timers = [make_timer(model, batch_size, steps) for model in (stock, ours)]
        rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
        stock_rates, our_rates = zip(*rounds, strict=True)
        ratios = tuple(mine / theirs for theirs, mine in rounds)
        print(
            f"{name}, batch {batch_size}: stock {describe(stock_rates, 1)} images/s, "
            f"ours {describe(our_rates, 1)}, ratio {describe(ratios, 2)}"
        )


if __name__ == "__main__":
    main()
