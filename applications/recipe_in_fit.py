"""Take a paper's optimiser, weight decay and plateau drops into your own `model.fit()`.

python applications/recipe_in_fit.py [EPOCHS]
"""

import sys

import keras_cnnfam as cf


def main(epochs: int = 5) -> None:
    recipe = cf.get_recipe("resnet18_imagenet", {"batch_size": 64, "schedule.patience": 1})
    training, held_out = cf.data.load("quickstart").train.divide(0.1)
    train = cf.data.training_batches(training, cf.data.augmentation("none", 28), recipe.batch_size)
    validation = cf.data.evaluation_batches(held_out, cf.data.View(28))

    model = cf.applications.ResNetCIFAR(depth=8, input_shape=(28, 28, 1))
    optimizer = cf.training.make_optimizer(recipe, model, steps_per_epoch=len(train))
    model.compile(optimizer, "categorical_crossentropy", metrics=["accuracy"])
    callbacks = cf.training.make_callbacks(recipe)
    model.fit(
        train,
        validation_data=validation,
        epochs=epochs,
        shuffle=False,
        callbacks=callbacks,
        verbose=2,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
