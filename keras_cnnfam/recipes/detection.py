"""The recipes of SSD and Faster R-CNN, on PASCAL VOC and COCO."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from keras_cnnfam.recipes.schema import KERNELS, Data, Optimizer, Recipe, Schedule, Transfer
from keras_cnnfam.zoo.detector_weights import COCO_SCALES
from keras_cnnfam.zoo.variants import DETECTORS

_VOC = Data("tfds:voc/2007+voc/2012", augmentation="ssd", tfds_train_split="train+validation")
_COCO = Data("tfds:coco/2017", augmentation="ssd")
_COCO_SCALES = {300: COCO_SCALES, 512: (0.04, 0.1, 0.26, 0.42, 0.58, 0.74, 0.9, 1.06)}
_COCO_2017 = {"data.source": "COCO 2017 holds the images of 2014, and trains on all but 5,000."}
_NO_WEIGHTS = {"model_args.weights": "We have no ImageNet weights for Inception v2. Give a model."}
_TENSORFLOW = "TensorFlow Object Detection API"


def recipes() -> Iterator[Recipe]:
    yield from _ssd_on_vgg()
    yield from _ssd_on_slim()
    yield from _faster_rcnn()


def _recipe(model: str, data: Data, size: int, lr: float, decay: float, **settings: Any) -> Recipe:
    is_coco = data.source == _COCO.source
    weights = None if "inception" in model else "imagenet"
    return Recipe(
        name=f"{model}_{'coco' if is_coco else 'voc'}",
        source=settings.pop("source", DETECTORS[model].paper),
        model=model,
        model_args={"weights": weights, **settings.pop("model_args", {})},
        data=replace(data, image_size=size),
        optimizer=Optimizer(lr, decay, KERNELS, **settings.pop("optimizer", {})),
        open_choices=(_COCO_2017 if is_coco else {})
        | ({} if weights else _NO_WEIGHTS)
        | settings.pop("open_choices", {}),
        **settings,
    )


def _drops(steps: int, *at: int, **more: Any) -> dict[str, Any]:
    return {"steps": steps, "schedule": Schedule("step", tuple(x / steps for x in at), **more)}


def _ssd_on_vgg() -> Iterator[Recipe]:
    for size, scales in _COCO_SCALES.items():
        shared = (size, 1e-3, 5e-4)
        yield _recipe(
            f"ssd{size}_vgg16", _VOC, *shared, batch_size=32, **_drops(120_000, 80_000, 100_000)
        )
        yield _recipe(
            *(f"ssd{size}_vgg16", _COCO, *shared),
            model_args={"anchor_sizes": [round(size * scale, 2) for scale in scales]},
            batch_size=32,
            **_drops(400_000, 280_000, 360_000),
        )


def _ssd_on_slim() -> Iterator[Recipe]:
    data = replace(_COCO, augmentation="ssd_crop")
    for model in ("ssd_mobilenet", "ssd_inception_v2"):
        yield _recipe(
            *(model, data, 300, 0.004, 4e-5),
            source=_TENSORFLOW,
            model_args={"bn_momentum": 0.9997},
            optimizer={"name": "rmsprop"},
            # 800,720 steps, in COCO's 118,287 images.
            schedule=Schedule("exponential", factor=0.95, every_epochs=162.5),
            batch_size=24,
            steps=200_000,
            open_choices={"steps": "The released settings stop here, and say that it is enough."},
        )
    yield _recipe(
        *("ssd_mobilenet_075", data, 300, 0.2, 4e-5),
        source=_TENSORFLOW,
        model_args={"bn_momentum": 0.97, "loss": "focal", "focal_alpha": 0.75},
        schedule=Schedule("cosine", warmup_steps=2000),
        batch_size=128,
        steps=50_000,
        open_choices={"schedule.warmup_steps": "The released warm-up starts at 0.06, ours at 0."},
    )


def _faster_rcnn() -> Iterator[Recipe]:
    voc, coco = (replace(x, augmentation="boxes_flip", longest_side=1000) for x in (_VOC, _COCO))
    four, three = ({"anchor_sizes": [64, 128, 256, 512][first:]} for first in (0, 1))
    joint = {"steps": "Both stages train jointly, as in the later code."}
    vgg: Any = {"transfer": Transfer(stages=4), "batch_size": 2, "open_choices": joint}
    yield _recipe("faster_rcnn_vgg16", voc, 600, 1e-3, 5e-4, **vgg, **_drops(70_000, 50_000))
    yield _recipe(
        "faster_rcnn_vgg16",
        coco,
        600,
        1e-3,
        5e-4,
        model_args=four,
        **vgg,
        **_drops(490_000, 350_000),
    )
    frozen: Any = {"transfer": Transfer(freeze_bn=True)}
    for model in ("faster_rcnn_resnet50", "faster_rcnn_resnet101"):
        shared = {"open_choices": joint, **frozen}
        yield _recipe(
            model,
            voc,
            600,
            1e-3,
            1e-4,
            model_args=three,
            batch_size=2,
            **shared,
            **_drops(70_000, 50_000),
        )
        yield _recipe(
            model, coco, 600, 1e-3, 1e-4, batch_size=8, **shared, **_drops(320_000, 240_000)
        )
    for model in ("faster_rcnn_mobilenet", "faster_rcnn_inception_v2"):
        yield _recipe(
            *(model, replace(coco, longest_side=1024), 600, 2e-4, 0.0),
            source=_TENSORFLOW,
            optimizer={"clip_norm": 10.0},
            transfer=Transfer(freeze_bn="mobilenet" in model),
            batch_size=1,
            open_choices={"steps": "The released settings give the drops, and no end."},
            **_drops(1_400_000, 900_000, 1_200_000),
        )
    yield _recipe(
        *("faster_rcnn_resnet50_fpn", replace(coco, longest_side=1333), 800, 0.02, 1e-4),
        source="torchvision",
        optimizer={"style": "torch"},
        transfer=Transfer(freeze_bn=True, stages=3),
        schedule=Schedule("step", (16 / 26, 22 / 26), warmup_steps=1000),
        batch_size=16,
        epochs=26,
    )
