"""Photos of coloured rectangles, with their boxes in each annotation format."""

import json

import numpy as np
import pytest
from PIL import Image
from support import SHARED_DATA

import keras_cnnfam as cf

DETECTION = SHARED_DATA / "detection"
needs_real_data = pytest.mark.skipif(not DETECTION.exists(), reason="needs the detection data")
COLOURS = {"blue": (20, 40, 240), "red": (240, 30, 30)}
TINY = {"backbone": "resnet8", "pyramid": 16, "finest_level": 2}


def draw_scenes(count, seed=0, sides=(60, 100)):
    """By name: the pixels, and each object's class and corners. Every seventh has none."""
    rng, scenes = np.random.default_rng(seed), {}
    for number in range(count):
        height, width = rng.integers(*sides, 2)
        pixels, objects = rng.integers(90, 140, (height, width, 3), "uint8"), []
        for half in range(2 * (number % 7 != 6)):
            w, h = (int(side * rng.uniform(0.25, 0.45)) for side in (width, height))
            x, y = half * width // 2 + rng.integers(width // 2 - w + 1), rng.integers(height - h)
            name = str(rng.choice(list(COLOURS)))
            pixels[y : y + h, x : x + w] = COLOURS[name]
            objects.append((name, int(x), int(y), int(x + w), int(y + h)))
        scenes[f"s{seed}_{number}.png"] = pixels, objects
    return scenes


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def save_images(folder, scenes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, (pixels, _) in scenes.items():
        Image.fromarray(pixels).save(folder / name)


def voc_text(objects, size=(0, 0), name="stale.jpg", extra=""):
    boxes = "".join(
        f"<object><name>{label}</name>{extra}<bndbox><xmin>{a}</xmin><ymin>{b}</ymin>"
        f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for label, a, b, c, d in objects
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{name}</filename>{sides}{boxes}</annotation>"


def write_voc(folder, scenes, images=None):
    save_images(images or folder, scenes)
    for name, (pixels, objects) in scenes.items():
        put((folder / name).with_suffix(".xml"), voc_text(objects, pixels.shape[1::-1]))
    return folder


def coco_content(scenes):
    ids = {"blue": 7, "red": 3}
    return {
        "categories": [
            {"id": 0, "name": "parent"},
            *({"id": n, "name": x} for x, n in ids.items()),
        ],
        "images": [{"id": 2**33 + n, "file_name": name} for n, name in enumerate(scenes)],
        "annotations": [
            {"id": 0, "image_id": 2**33 + n, "category_id": ids[x], "bbox": [a, b, c - a, d - b]}
            for n, (_, objects) in enumerate(scenes.values())
            for x, a, b, c, d in objects
        ],
    }


def write_coco(folder, scenes):
    save_images(folder, scenes)
    return put(folder / "_annotations.coco.json", json.dumps(coco_content(scenes))).parent


def write_yolo(labels, images, scenes):
    """Red is class 0. An image without objects has no file."""
    save_images(images, scenes)
    for name, (pixels, objects) in scenes.items():
        h, w, _ = pixels.shape
        rows = [
            f"{int(x == 'blue')} {(a + c) / 2 / w} {(b + d) / 2 / h} {(c - a) / w} {(d - b) / h}"
            for x, a, b, c, d in objects
        ]
        if rows:
            put((labels / name).with_suffix(".txt"), "\n".join(rows))


def objects_of(split, names):
    """By file name: each object's class and corners, to a hundredth of a pixel."""
    return {
        split.describe(at).rpartition("/")[2]: [
            (names[int(row[4])], *np.round(row[:4].astype(float) * [w, h, w, h], 2)) for row in rows
        ]
        for at, ((h, w), rows) in enumerate(split.sizes_and_objects())
    }


def tiny_recipe(data, kind="ssd", **overrides):
    settings = {f"model_args.{key}": value for key, value in TINY.items()}
    if kind == "ssd":
        settings |= {"model_args.anchor_sizes": [12, 16, 20, 26]}
    if kind == "faster_rcnn":
        settings |= {"model_args.anchor_sizes": [12, 20]}
        few = {"head_width": 32, "proposals": 20, "training_proposals": 30, "regions_sampled": 16}
        settings |= {f"model_args.{key}": value for key, value in few.items()}
    recipe = cf.Recipe(
        name="tiny",
        source="tests",
        model="anchor_free_convnext_tiny" if kind == "anchor_free" else f"{kind}_resnet18_fpn",
        data=cf.recipes.Data(str(data), 0, 32, "boxes_zoom", image_width=48, holdout=0.2),
        optimizer=cf.recipes.Optimizer(5e-3, 0.0, name="adamw"),
        schedule=cf.recipes.Schedule("cosine", warmup_fraction=0.1),
        batch_size=4,
        epochs=2,
    )
    return cf.get_recipe(recipe, settings | overrides)
