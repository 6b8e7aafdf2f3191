"""Show which parts of an image led to its label, as a Grad-CAM heat map.

Usage: cnnfam explain MODEL IMAGE_OR_FOLDER... [--label CLASS] [--out PATH]
Example: cnnfam explain run cat.jpg

MODEL is a run folder, a .keras or .cnnz file, or the name of a pretrained model.
"""

from pathlib import Path

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli import flags, model_argument, pictures
from keras_cnnfam.cli.startup import start_tensorflow

FLAGS = (
    flags.text("label CLASS", "The class to explain. Default: the predicted one."),
    flags.text("out PATH", "A .png or .jpg file, or a folder. Default: IMAGE_gradcam.png, here."),
    flags.EXCLUDE,
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if len(arguments) < 2:
        raise UsageError("explain takes a model and images, such as `resnet18 cat.jpg`.")
    name, paths = arguments[0], [Path(each).expanduser() for each in arguments[1:]]
    model_argument.is_path(name, values.weights)
    if absent := [path for path in paths if not path.exists()]:
        raise UsageError(f"{absent[0]} is not a file or a folder.")
    images = pictures.photos_in(paths)
    outs = _destinations(images, Path(values.out or ".").expanduser())
    start_tensorflow()
    model = model_argument.open_trained(name, values.weights)
    for image, out in zip(images, outs, strict=True):
        found = cf.explain(model, image, label=values.label)
        pictures.save(found.overlay, out, pictures.OVERLAY)
        print(printable(f"{image}: {found.label} {found.score:.1%}. Overlay: {out}"))


def _destinations(images: list[Path], out: Path) -> list[Path]:
    if out.is_dir() or not out.suffix:
        outs = pictures.names_in(out, images, "_gradcam.png")
    elif len(images) > 1 or out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError(
            f"--out must be a folder or, for one image, end in .png or .jpg; got {out}."
        )
    else:
        outs = [out]
    if not images:
        raise UsageError("There are no images to explain.")
    pictures.require_free(outs, "--out")
    return outs
