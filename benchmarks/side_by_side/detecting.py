"""One detector's training step, and its answer for one photo, beside the same in torchvision."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from keras_cnnfam._support import onednn
from side_by_side import whole_trainer
from side_by_side.racing import Step

_CLASSES, _BATCH_SIZE, _OBJECTS, _PHOTOS = 3, 4, 12, 400
_RATE = 1e-6  # so that nothing diverges on noise


class Case(NamedTuple):
    height: int
    width: int
    settings: dict[str, Any]


CASES = {
    "faster_rcnn_resnet18_fpn": Case(
        352,
        480,
        {
            "model_args.weights": "imagenet",
            "model_args.score_floor": 0.01,
            "model_args.anchor_sizes": [24, 32, 48, 64, 96, 128, 192, 256],
            "transfer.freeze_bn": True,
            "transfer.stages": 3,
        },
    ),
    "ssd300_vgg16": Case(300, 300, {}),
}


def write_data_and_export(name: str, folder: Path) -> None:
    onednn.choose(_BATCH_SIZE)
    import keras_cnnfam as cf

    with (folder / "boxes.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "xmin", "ymin", "xmax", "ymax"])
        for number in range(_PHOTOS):
            image, boxes, labels = _example(name, number)
            Image.fromarray(image).save(folder / f"{number}.jpg")
            table.writerows(
                [f"{number}.jpg", "abc"[x], *box] for x, box in zip(labels, boxes, strict=True)
            )
    recipe, case = _recipe(name), CASES[name]
    shape = (case.height, case.width, 3)
    model = cf.create_model(name, classes=_CLASSES, input_shape=shape, **recipe.model_args)
    cf.export(model, folder / "saved_model")


def our_step(name: str, folder: Path) -> Step:
    """The trainer's, which also reads the photos."""
    onednn.choose(_BATCH_SIZE)
    return whole_trainer.paused(_recipe(name), None, folder / "boxes.csv", precision="float32")


def our_answer(name: str, folder: Path) -> Step:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(folder / "saved_model"))
    image = tf.constant(_example(name, 0)[0][None])
    return lambda: len(loaded.signatures["serving_uint8"](images=image)["count"].numpy())


def torch_step(name: str) -> Step:
    import torch

    model, images, targets = _torch_detector(name).train(), [], []
    optimizer = torch.optim.AdamW(model.parameters(), _RATE, fused=True)
    for image, boxes, labels in (_example(name, number) for number in range(_BATCH_SIZE)):
        images.append(torch.from_numpy(image).permute(2, 0, 1) / 255)
        targets.append({"boxes": torch.tensor(boxes).float(), "labels": torch.tensor(labels) + 1})

    def step() -> int:
        optimizer.zero_grad()
        torch.stack(list(model(images, targets).values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
        optimizer.step()
        return _BATCH_SIZE

    return step


def torch_answer(name: str) -> Step:
    from side_by_side.torch_detectors import detect

    model, image = _torch_detector(name).eval(), _example(name, 0)[0]
    return lambda: len([detect(model, image)])


def _torch_detector(name: str) -> Any:
    import torch
    from torchvision.models.detection import ssd300_vgg16

    from side_by_side import torch_detectors

    if name == "ssd300_vgg16":
        model = ssd300_vgg16(weights_backbone=None, num_classes=_CLASSES + 1)
    else:
        model = torch_detectors.build("faster_rcnn", _CLASSES, CASES[name][:2])
        model.transform.min_size = (CASES[name].height,)
    return model.to(memory_format=torch.channels_last)


def _recipe(name: str) -> Any:
    import keras_cnnfam as cf

    case = CASES[name]
    recipe = cf.Recipe(
        name=name,
        source="a benchmark",
        model=name,
        data=cf.recipes.Data("", 0, case.height, "boxes_flip", image_width=case.width),
        optimizer=cf.recipes.Optimizer(_RATE, 0.01, name="adamw", clip_norm=10.0),
        schedule=cf.recipes.Schedule("cosine"),
        batch_size=_BATCH_SIZE,
        epochs=1000,
    )
    return cf.get_recipe(recipe, case.settings)


def _example(name: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return coloured clouds, with boxes and labels that have nothing to do with them."""
    random, sides = np.random.default_rng(seed), np.array(CASES[name][1::-1])
    clouds = Image.fromarray(random.integers(0, 256, (9, 12, 3), "uint8")).resize(tuple(sides))
    corners = random.uniform(0, 0.7, (_OBJECTS, 2))
    boxes = np.hstack([corners, corners + random.uniform(0.1, 0.3, corners.shape)])
    labels = np.arange(_OBJECTS) % _CLASSES
    return np.array(clouds), (boxes * np.tile(sides, 2)).astype(int), labels
