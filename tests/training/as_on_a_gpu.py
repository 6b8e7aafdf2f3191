"""Trains and exports as a machine with two GPUs would, on logical devices that are not the first.

python as_on_a_gpu.py FOLDER NAME...     where a name is a family's or a task's
"""

import os
import sys
from pathlib import Path

os.environ["CNNFAM_STOCK"] = "1"  # Our forms for a CPU are not used beside a GPU.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import numpy as np
import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
sys.path.append(str(Path(__file__).parents[1]))

from masked import write_masked  # noqa: E402
from shapes import draw_scenes, write_coco  # noqa: E402
from support import FAMILIES, build, small_side  # noqa: E402
from targets import learnt_body, write_shades  # noqa: E402

import keras_cnnfam as cf  # noqa: E402


def finetune(name, folder, strategy):
    devices = {"xla": True, "precision": "mixed_float16", "steps_per_call": 2, "strategy": strategy}
    options = {"overrides": {"batch_size": 4, "steps": 4}, "verbose": False, **devices}
    if name in FAMILIES:
        side = small_side(name)
        images = np.random.default_rng(0).integers(0, 256, (30, side, side, 3), "uint8")
        data = images, np.arange(30) % 2

        def builder(input_shape, classes):
            return build(name, input_shape=input_shape, classes=classes)

        return cf.finetune(data, folder / "run", model=builder, image_size=side, **options)
    if name == "segmentation":
        small = {"model": "resnet8", "weights": None, "image_size": 32}
        return cf.finetune(write_masked(folder / "data", 12), folder / "run", **small, **options)
    if name == "detection":
        write_coco(folder / "train", draw_scenes(20))
        options["overrides"] |= {"model_args.finest_level": 1}  # so that its pyramid has levels
        return cf.finetune(
            folder, folder / "run", model="resnet8", weights=None, image_size=64, **options
        )
    options["overrides"] |= {"batch_size": 16, "steps": 10}
    table = write_shades(folder, 126)[name]
    return cf.finetune(table, folder / "run", task=name, model=learnt_body(), **options)


if __name__ == "__main__":
    home, *names = sys.argv[1:]
    mirrored = tf.distribute.MirroredStrategy(
        ["CPU:1", "CPU:2"], tf.distribute.ReductionToOneDevice()
    )
    for each in names:
        assert np.isfinite(finetune(each, Path(home, each), mirrored)["loss"])
        assert Path(home, each, "run/saved_model/saved_model.pb").exists()
