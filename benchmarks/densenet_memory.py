"""Memory and time of a DenseNet-BC-100 training step at batch 64, with and without recomputing.

python benchmarks/densenet_memory.py

Each form runs in a process of its own, in float32. Memory is the peak that TensorFlow's allocator
reports during a step, less what it held before. Run it on an idle machine.
"""

import json
import os
import statistics
import subprocess
import sys
import time

BATCH_SIZE, STEPS = 64, 6


def measure(memory_efficient: bool) -> dict[str, float]:
    import tensorflow as tf

    import keras_cnnfam as cf

    device = "GPU:0" if tf.config.list_physical_devices("GPU") else "CPU:0"
    model = cf.create_model("densenet_bc_100_12", memory_efficient=memory_efficient)
    model.compile(cf.training.SGD(0.01), "sparse_categorical_crossentropy", jit_compile=False)
    batch = tf.random.uniform((BATCH_SIZE, 32, 32, 3), maxval=255), tf.range(BATCH_SIZE) % 10
    model.train_on_batch(*batch)
    tf.config.experimental.reset_memory_stats(device)
    held, seconds = tf.config.experimental.get_memory_info(device)["current"], []
    for _ in range(STEPS):
        started = time.perf_counter()
        model.train_on_batch(*batch)
        seconds.append(time.perf_counter() - started)
    peak = tf.config.experimental.get_memory_info(device)["peak"]
    return {"megabytes": (peak - held) / 1e6, "seconds": statistics.median(seconds)}


def main() -> None:
    results = []
    for form in ("ordinary", "memory_efficient"):
        environment = {"TF_ENABLE_ONEDNN_OPTS": "1", **os.environ}
        output = subprocess.check_output([sys.executable, __file__, form], env=environment)
        results.append(result := json.loads(output))
        print(f"{form}: {result['megabytes']:,.0f} MB, {result['seconds']:.2f} s a step")
    print(", ".join(f"{key} x{results[1][key] / results[0][key]:.2f}" for key in results[0]))


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1] == "memory_efficient")))
    else:
        main()
