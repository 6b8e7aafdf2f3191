"""Every named model: how to build it, its exact size, and what its paper reports.

Ours are the rows of variants.tsv and detectors.tsv. It imports no Keras, so listing is instant.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from keras_cnnfam._support.errors import UsageError, describe_unknown, require_choice, require_int
from keras_cnnfam.task_names import TASK_FOR
from keras_cnnfam.zoo.catalogue import read_table

PAPERS = {
    "resnet": "He et al. 2015, arXiv:1512.03385",
    "identity": "He et al. 2016, arXiv:1603.05027",
    "resnet9": "Page 2018, How to Train Your ResNet",
    "densenet": "Huang et al. 2017, arXiv:1608.06993",
    "squeezenet": "Iandola et al. 2016, arXiv:1602.07360",
    "mobilenet": "Howard et al. 2017, arXiv:1704.04861",
    "resnext": "Xie et al. 2017, arXiv:1611.05431",
    "senet": "Hu et al. 2018, arXiv:1709.01507",
    "lenet": "LeCun et al. 1998, Proc. IEEE 86(11)",
    "alexnet": "Krizhevsky et al. 2012, NIPS 25",
    "vgg": "Simonyan and Zisserman 2015, arXiv:1409.1556",
    "allcnn": "Springenberg et al. 2015, arXiv:1412.6806",
    "googlenet": "Szegedy et al. 2015, arXiv:1409.4842",
    "inception_v3": "Szegedy et al. 2015, arXiv:1512.00567",
    "inception_v4": "Szegedy et al. 2016, arXiv:1602.07261",
    "inception_v2": "Ioffe and Szegedy 2015, arXiv:1502.03167",
    "ssd": "Liu et al. 2016, arXiv:1512.02325",
    "faster_rcnn": "Ren et al. 2015, arXiv:1506.01497",
    "tood": "Feng et al. 2021, arXiv:2108.07755",
    "fpn": "Lin et al. 2017, arXiv:1612.03144",
    "nasnet": "Zoph et al. 2018, arXiv:1707.07012",
    "wide_resnet": "Zagoruyko and Komodakis 2016, arXiv:1605.07146",
    "xception": "Chollet 2017, arXiv:1610.02357",
    "mobilenet_v2": "Sandler et al. 2018, arXiv:1801.04381",
    "mobilenet_v3": "Howard et al. 2019, arXiv:1905.02244",
    "mobilenet_v4": "Qin et al. 2024, arXiv:2404.10518",
    "efficientnet": "Tan and Le 2019, arXiv:1905.11946",
    "efficientnet_v2": "Tan and Le 2021, arXiv:2104.00298",
    "convnext": "Liu et al. 2022, arXiv:2201.03545",
}
# timm puts it before the networks that pad as TensorFlow does, as ours do by default.
TENSORFLOW_PREFIX = "tf_"


@dataclass(frozen=True)
class Variant:
    """A constructor with fixed arguments.

    `params` (trainable), `statistics` (BN's moving ones) and `mmacs` (millions of multiply-adds)
    hold for the default input and classes. `published_error` is the authors' top-1 error in
    percent, under `protocol`; it is never a measurement of ours.
    """

    name: str
    constructor: str
    params: int
    statistics: int
    mmacs: float
    published_error: float | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    paper: str = ""
    protocol: str = ""
    input_size: int = 224
    channels: int = 3
    released_bn_momentum: float | None = None  # where that is too slow to be the default
    builder: Callable[..., Any] | None = None  # the user's, in place of a constructor and counts
    is_detector: bool = False

    def describe_error(self) -> str:
        return f"{self.published_error:g}% ({self.protocol})" if self.published_error else ""


def _variant(row: Mapping[str, str], is_detector: bool = False) -> Variant:
    texts: dict[str, Any] = {
        key: row[key] for key in row.keys() & {"name", "constructor", "protocol"}
    }
    values = {key: json.loads(row[key] or "null") for key in row.keys() - {*texts, "paper"}}
    return Variant(**values | texts, paper=PAPERS[row["paper"]], is_detector=is_detector)


VARIANTS = {row["name"]: _variant(row) for row in read_table("variants.tsv")}
DETECTORS = {row["name"]: _variant(row, is_detector=True) for row in read_table("detectors.tsv")}


def list_models(task: str = TASK_FOR["classes"]) -> list[str]:
    """List the names that `create_model` takes.

    Args:
        task: "classification" or "detection".

    Returns:
        The names, ours and those from `register_model`.

    Example:
        print(cf.list_models("detection"))
    """
    models = {TASK_FOR["classes"]: VARIANTS, TASK_FOR["boxes"]: DETECTORS}
    require_choice("task", task, models)
    return list(models[task])


def register_model(
    name: str, build: Callable[..., Any], *, input_size: int = 224, channels: int = 3
) -> None:
    """Give a model of your own a name, for `create_model`, recipes, sweeps and studies.

    The name lasts as long as the process. A command learns it from `--module your_file.py`.

    Args:
        name: Letters, digits, `_` and `-`. One of ours cannot be replaced.
        build: Returns a Keras model of pixels in 0..255: a classifier, or a backbone that ends in a
            feature map. It is called with `input_shape` and `classes`, if it has such arguments,
            and with a recipe's `model_args`.
        input_size: The side of its images, where nothing else gives one.
        channels: The number of their channels, where nothing else gives one.

    Example:
        def build(input_shape):
            return keras.Sequential([keras.Input(input_shape), keras.layers.Conv2D(8, 3)])

        cf.register_model("mine", build, input_size=28)
        model = cf.create_model("mine", classes=10)
    """
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]+", name) and callable(build)):
        raise UsageError(
            f"register_model takes a name without dots, then a function; got {name!r}."
        )
    if name.lower() in VARIANTS and VARIANTS[name.lower()].builder is None:
        raise UsageError(f"{name!r} is one of our models. Choose another name.")
    require_int("input_size", input_size)
    require_int("channels", channels)
    VARIANTS[name.lower()] = Variant(
        name.lower(), "", 0, 0, 0.0, input_size=input_size, channels=channels, builder=build
    )


def get_variant(name: str) -> Variant:
    known = DETECTORS | VARIANTS
    for key in (str(name).lower(), str(name).lower().removeprefix(TENSORFLOW_PREFIX)):
        if key in known:
            return known[key]
    raise UsageError(describe_unknown("model", name, VARIANTS | DETECTORS))
