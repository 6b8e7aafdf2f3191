"""Show which parts of an image led to its label, as a Grad-CAM overlay.

Usage: cnnfam explain NAME|FILE.keras|RUN_FOLDER IMAGE [--label CLASS] [--out FILE.png]
Example: cnnfam explain run cat.jpg
"""

from pathlib import Path

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import replacing
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.cli.terminal import printable

FLAGS = (
    flags.text("label", "The class to explain; by default the predicted one."),
    flags.text("out", "A .png or .jpg file, or a folder; by default IMAGE_gradcam.png, here."),
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if len(arguments) != 2:
        raise UsageError("explain takes a model and one image, such as `resnet18 cat.jpg`.")
    name, image = arguments[0], Path(arguments[1]).expanduser()
    model_argument.is_path(name, values.weights)
    if not image.is_file():
        raise UsageError(f"{image} is not a file.")
    out = Path(values.out or ".").expanduser()
    if out.is_dir() or not out.suffix:
        out /= f"{image.stem}_gradcam.png"
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError(f"--out must end in .png or .jpg; got {out}.")
    if out.exists() and out.samefile(image):
        raise UsageError(f"--out would overwrite the image {image} itself.")
    start_tensorflow()
    found = cf.explain(model_argument.open_trained(name, values.weights), image, label=values.label)
    with replacing(out) as draft:
        found.overlay.save(draft)
    print(printable(f"{image}: {found.label} {found.score:.1%}. Overlay: {out}"))
