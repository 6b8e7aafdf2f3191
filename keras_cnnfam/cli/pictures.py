"""The pictures that commands draw on photos. Each is marked, so that no photo is ever replaced."""

from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import replacing
from keras_cnnfam.data.frames import is_video, open_video
from keras_cnnfam.data.given_images import images_in
from keras_cnnfam.data.pillow_decoding import open_image

OVERLAY, BOXES = "Grad-CAM by keras_cnnfam", "Boxes by keras_cnnfam"
MASK = "Mask by keras_cnnfam"


def photos_in(paths: Sequence[Path]) -> list[Path]:
    """Return the files, and the images in the folders that are not pictures of ours."""

    listed = (filterfalse(_is_ours, images_in(x)) if x.is_dir() else [x] for x in paths)
    return list(dict.fromkeys(image for each in listed for image in each))


def names_in(folder: Path, images: Sequence[Path], ending: str) -> list[Path]:
    """Return a different file for each image, even where their own names are alike."""
    seen, files = Counter[str](), []
    for image in images:
        seen[stem := image.stem.lower()] += 1
        files.append(folder / f"{image.stem}{f'_{seen[stem]}' * (seen[stem] > 1)}{ending}")
    return files


def require_free(files: Sequence[Path], flag: str) -> None:
    if taken := [each for each in files if each.exists() and not _is_ours(each)]:
        raise UsageError(f"{flag} would overwrite {taken[0]}, which is not a picture of ours.")


def save(picture: Image.Image, file: Path, mark: str) -> None:
    text = PngInfo()
    text.add_text("comment", mark)
    with replacing(file) as draft:
        picture.save(draft, pnginfo=text, comment=mark, quality=90)


def _is_ours(file: Path) -> bool:
    try:
        if is_video(file):
            with open_video(file) as video:
                return video.metadata.get("comment") == BOXES
        with open_image(file) as image:
            return image.info.get("comment") in (
                OVERLAY,
                BOXES,
                MASK,
                OVERLAY.encode(),
                BOXES.encode(),
            )
    except Exception:  # Pillow and FFmpeg raise many kinds
        return False
