"""Show which parts of an image led to its label, as a Grad-CAM overlay.

Usage: cnnfam explain NAME|FILE.keras|RUN_FOLDER IMAGE_OR_FOLDER... [--label CLASS] [--out PATH]
Example: cnnfam explain run cat.jpg
"""

from collections import Counter
from pathlib import Path

from PIL.PngImagePlugin import PngInfo

import keras_cnnfam as cf
from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import replacing
from keras_cnnfam.cli import flags, model_argument
from keras_cnnfam.cli.startup import start_tensorflow
from keras_cnnfam.cli.terminal import printable
from keras_cnnfam.data.listing import files_under
from keras_cnnfam.data.pillow_decoding import may_be_image, open_image

_MARK = "Grad-CAM by keras_cnnfam"

FLAGS = (
    flags.text("label", "The class to explain; by default the predicted one."),
    flags.text("out", "A .png or .jpg file, or a folder; by default IMAGE_gradcam.png, here."),
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if len(arguments) < 2:
        raise UsageError("explain takes a model and images, such as `resnet18 cat.jpg`.")
    name, paths = arguments[0], [Path(each).expanduser() for each in arguments[1:]]
    model_argument.is_path(name, values.weights)
    if absent := [path for path in paths if not path.exists()]:
        raise UsageError(f"{absent[0]} is not a file or a folder.")
    listed = (filter(_is_photo, files_under(x)) if x.is_dir() else [x] for x in paths)
    images = list(dict.fromkeys(image for each in listed for image in each))
    outs = _destinations(images, Path(values.out or ".").expanduser())
    start_tensorflow()
    model = model_argument.open_trained(name, values.weights)
    for image, out in zip(images, outs, strict=True):
        found, text = cf.explain(model, image, label=values.label), PngInfo()
        text.add_text("comment", _MARK)
        with replacing(out) as draft:
            found.overlay.save(draft, pnginfo=text, comment=_MARK)
        print(printable(f"{image}: {found.label} {found.score:.1%}. Overlay: {out}"))


def _destinations(images: list[Path], out: Path) -> list[Path]:
    if out.is_dir() or not out.suffix:
        seen, outs = Counter[str](), []
        for image in images:
            seen[stem := image.stem.lower()] += 1
            outs.append(out / f"{image.stem}{f'_{seen[stem]}' * (seen[stem] > 1)}_gradcam.png")
    elif len(images) > 1 or out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError(
            f"--out must be a folder or, for one image, end in .png or .jpg; got {out}."
        )
    else:
        outs = [out]
    if not images:
        raise UsageError("There are no images to explain.")
    if taken := [each for each in outs if each.exists() and not _is_overlay(each)]:
        raise UsageError(f"--out would overwrite {taken[0]}, which is not an overlay of ours.")
    return outs


def _is_photo(file: Path) -> bool:
    return may_be_image(file) and not _is_overlay(file)


def _is_overlay(file: Path) -> bool:
    try:
        with open_image(file) as image:
            return image.info.get("comment") in (_MARK, _MARK.encode())
    except (OSError, ValueError):
        return False
