"""Writes the nine small sets of benchmarks/finetuning.py, as train and test folders of classes.

python benchmarks/finetuning_sets.py DATA SETS [--for_choosing]

DATA holds flowers/, cifar10/, omniglot/, detection/{bccd,voc100} and
classification/{beans,neu-steel,rsscn7-aerial}. With --for_choosing the sets share no image with the
benchmark's test sets, so that defaults can be chosen on them.
"""

import shutil
from collections import Counter
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from defusedxml import ElementTree
from PIL import Image

FOR_CHOOSING = flags.DEFINE_bool("for_choosing", False, "Write the sets that choose defaults.")

Examples = Iterator[tuple[str, str, Image.Image | Path]]  # the role, the class and the image

_LEAST_OBJECT_SIDE, _LEAST_OBJECTS, _MOST_OBJECTS = 20, 3, 70


def drawn(images: np.ndarray, labels: np.ndarray, classes: np.ndarray, each: int) -> Examples:
    """So many images of each class for each role."""
    for label in classes:
        members = images[labels == label]
        members = members[::-1] if FOR_CHOOSING.value else members
        for at, pixels in enumerate(members[: 2 * each]):
            yield ("train", "test")[at // each], str(label), Image.fromarray(pixels.squeeze())


def photos(root: Path) -> Examples:
    """A set that comes in folders for training and for testing."""
    for at, photo in enumerate(sorted(root.glob("*/*/*.jpg"))):
        is_training = photo.parent.parent.name == "train"
        if not FOR_CHOOSING.value:
            yield "train" if is_training else "test", photo.parent.name, photo
        elif is_training:
            yield "train" if at % 3 else "test", photo.parent.name, photo


def cifar10(data: Path) -> Examples:
    sheet = np.asarray(Image.open(data / "cifar10/train_0.webp"))
    images = sheet.reshape(100, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)
    return drawn(images, np.load(data / "cifar10/train_labels.npy")[:10_000], np.arange(10), 30)


def fashion(data: Path) -> Examples:
    bundled = resources.files("keras_cnnfam.data") / "quickstart/fashion_mnist_slice.npz"
    arrays = np.load(str(bundled))
    return drawn(arrays["x_train"], arrays["y_train"], np.arange(10), 30)


def omniglot(data: Path) -> Examples:
    arrays = np.load(data / "omniglot/omniglot_small.npz")
    characters = np.unique(arrays["y_train"])
    chosen = characters[-30:] if FOR_CHOOSING.value else characters[:30]
    return drawn(arrays["x_train"], arrays["y_train"], chosen, 10)


def objects(root: Path) -> Examples:
    """Objects cut from their photos. Those of one photo are all in one role."""
    found, counts = [], Counter[tuple[str, str]]()
    for at, file in enumerate(sorted((root / "Annotations").glob("*.xml"))):
        if FOR_CHOOSING.value and at % 2:
            continue
        role = ("train", "test")[(at // 2 if FOR_CHOOSING.value else at) % 2]
        photo = Image.open(root / "JPEGImages" / f"{file.stem}.jpg")
        for each in ElementTree.parse(file).findall("object"):
            box: Any = [
                round(float(each.findtext(f"bndbox/{x}"))) for x in ("xmin", "ymin", "xmax", "ymax")
            ]
            key = role, each.findtext("name")
            if min(box[2] - box[0], box[3] - box[1]) >= _LEAST_OBJECT_SIDE:
                counts[key] += 1
                found += [(*key, photo.crop(box))] * (counts[key] <= _MOST_OBJECTS)
    return (each for each in found if counts["train", each[1]] >= _LEAST_OBJECTS)


def main(arguments: list[str]) -> None:
    data, out = map(Path, arguments[1:])
    sets = {make.__name__: make(data) for make in (cifar10, fashion, omniglot)}
    sets["flowers"] = photos(data / "flowers")
    for name in ("beans", "neu-steel", "rsscn7-aerial"):
        sets[name] = photos(data / "classification" / name)
    sets |= {name: objects(data / "detection" / name) for name in ("bccd", "voc100")}
    for name, examples in sets.items():
        counts = Counter[str]()
        for at, (role, label, image) in enumerate(examples):
            (folder := out / name / role / label).mkdir(parents=True, exist_ok=True)
            if isinstance(image, Path):
                shutil.copyfile(image, folder / image.name)
            else:
                image.save(folder / f"{at}.png")
            counts[role] += 1
        print(f"{name}: {counts['train']} training and {counts['test']} test images")


if __name__ == "__main__":
    app.run(main)
