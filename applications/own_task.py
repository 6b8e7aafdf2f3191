"""A task of your own: reading the angle of a clock's hand, with its own head, loss and score.

Usage: python applications/own_task.py [RUN_FOLDER]
Stop it at any time, and the same command resumes. It uses every GPU, and KERAS_BACKEND=jax works.
Afterwards: cnnfam evaluate runs/hand --module applications/own_task.py
From pretrained weights: cnnfam finetune drawn --module applications/own_task.py --task HandAngle
"""

import sys

import keras
import numpy as np
from keras import ops

import keras_cnnfam as cf


class HandAngle(cf.tasks.Task):
    name = "hand_angle"
    outputs = "the hand's direction, as a unit vector"
    score = cf.tasks.Score("degrees_off", higher_is_better=False)

    def load_data(self, settings: cf.recipes.Data) -> cf.data.Source:
        angles = np.random.default_rng(0).uniform(-np.pi, np.pi, 1200)
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        y, x = np.mgrid[1:-1:16j, -1:1:16j]
        along = np.einsum("nd,dhw->nhw", directions, [x, y]).clip(0, 0.9)
        distance_squared = x**2 + y**2 - along**2
        images = 255 * np.exp(-50 * distance_squared)
        return cf.data.from_arrays({"image": images.astype("uint8"), "direction": directions})

    def head(self, features: keras.KerasTensor) -> keras.KerasTensor:
        vector = keras.layers.Dense(2, name="direction")(keras.layers.Flatten()(features))
        return keras.layers.UnitNormalization()(vector)

    def losses(self, batch: dict, outputs: keras.KerasTensor) -> dict:
        return {"cosine": 1 - ops.sum(batch["direction"] * outputs, axis=-1)}

    def metrics(self, batch: dict, outputs: keras.KerasTensor) -> dict:
        cosine = ops.clip(ops.sum(batch["direction"] * outputs, axis=-1), -1, 1)
        return {"degrees_off": ops.arccos(cosine) * 180 / np.pi}

    def answers(self, outputs: keras.KerasTensor) -> dict:
        return {"degrees": ops.arctan2(outputs[:, 1], outputs[:, 0]) * 180 / np.pi}


RECIPE = cf.Recipe(
    name="hand",
    source="This example",
    model="resnet8",
    model_args={"bn_momentum": 0.8},
    data=cf.recipes.Data("drawn", image_size=16, holdout=0.1),
    optimizer=cf.recipes.Optimizer(lr=0.002, weight_decay=0.01, name="adamw"),
    schedule=cf.recipes.Schedule("cosine"),
    batch_size=32,
    epochs=5,
    keep="best",
)

if __name__ == "__main__":
    cf.train(RECIPE, out=sys.argv[1] if sys.argv[1:] else "runs/hand", task=HandAngle)
