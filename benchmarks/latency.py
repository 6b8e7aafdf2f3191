"""Time one image through each network that has pretrained weights. Run it on an idle machine.

python benchmarks/latency.py > speeds.tsv && mv speeds.tsv keras_cnnfam/zoo/

The weights are random, so nothing is downloaded. `cnnfam list` and the manual show the result.
"""

import gc

import keras

import keras_cnnfam as cf
from keras_cnnfam.graph.measuring import measure
from keras_cnnfam.zoo.catalogue import records


def main() -> None:
    print("model\tsize\tmmacs\tmilliseconds")
    for name, size in dict.fromkeys((x.model, x.peer.view.size) for x in records().values()):
        costs = measure(cf.create_model(name, input_shape=(size, size, 3)))
        print(f"{name}\t{size}\t{costs['macs'] / 1e6:.1f}\t{costs['milliseconds']:.1f}", flush=True)
        keras.backend.clear_session()
        gc.collect()


if __name__ == "__main__":
    main()
