"""Train SqueezeNet in plain `model.fit()`, with our dataset, optimiser, schedule and callbacks.

python applications/own_fit.py [--data PATH] [--out DIR] [--epochs N]
"""

import argparse

import keras

import keras_cnnfam as cf

SIZE, BATCH_SIZE = 48, 32


def main(data: str, out: str, epochs: int) -> None:
    keras.utils.set_random_seed(0)
    source = cf.data.load(data)
    augmentation = cf.data.augmentation("pad_crop", SIZE, padding=2)
    train = cf.data.training_batches(source.train, augmentation, BATCH_SIZE, label_smoothing=0.1)
    test = cf.data.evaluation_batches(source.test, cf.data.view_for("pad_crop", SIZE))

    model = cf.applications.SqueezeNet(
        bypass="simple",
        input_shape=(SIZE, SIZE, source.train.channels),
        classes=len(source.class_names),
    )
    steps = epochs * len(train)
    optimizer = cf.training.SGD(
        cf.training.WarmUp(cf.training.StepDecay(0.02, drops=[int(0.8 * steps)]), steps // 10 + 1),
        nesterov=True,
        coupled_decay=2e-4,
        decayed=cf.training.select_weights(model, ["conv"]),
        global_clipnorm=2.0,
    )
    model.compile(optimizer, "categorical_crossentropy", metrics=["accuracy"])
    callbacks = [cf.training.StopOnNaN(), cf.training.Progress(BATCH_SIZE)]
    model.fit(train, epochs=epochs, shuffle=False, callbacks=callbacks, verbose=0)

    print(f"Test accuracy: {model.evaluate(test, verbose=0)[1]:.4f}")
    cf.export(model, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="quickstart")
    parser.add_argument("--out", default="runs/own_fit")
    parser.add_argument("--epochs", type=int, default=5)
    main(**vars(parser.parse_args()))
