"""The frames of videos and animations and the pages of stacks, read as they are asked for."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageSequence

from keras_cnnfam._support.errors import needs_extra
from keras_cnnfam.data.pillow_decoding import MOST_PIXELS, PIXEL_LIMIT, count_frames, open_image
from keras_cnnfam.data.read_ahead import Unreadable

_VIDEO_SUFFIXES = ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv"
# Not all of FFmpeg's: a playlist under a video's name would open other files, or addresses.
_CONTAINERS = "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo,ogg"


class Frame(NamedTuple):
    """`number` counts from 0, `time` is in seconds, and `picture` gives the pixels."""

    path: Path
    number: int
    time: float | None
    picture: Callable[[], Image.Image]


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES.split()


def has_frames(image: Any) -> bool:
    """Return whether this is a video, or another file of several frames."""
    if not isinstance(image, Path) or image.suffix.lower() in (".jpg", ".jpeg"):
        return False
    if is_video(image):
        return True
    try:
        with open_image(image) as stored:
            return count_frames(stored) > 1
    except Exception:  # Pillow raises many kinds. Reading the file will name the cause.
        return False


def with_frames(images: Iterable[Any], every: int = 1) -> Iterator[Any]:
    """Yield the images, with one `Frame` in `every` for each file that has several."""
    for image in images:
        if has_frames(image):
            yield from _frames_of(image, every)
        else:
            yield image


def import_av() -> Any:
    try:
        import av
    except ImportError as error:
        raise needs_extra("Video", "video", error) from error
    return av


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    with path.open("rb") as file, import_av().open(file, container_options=options) as container:
        yield container


def _frames_of(path: Path, every: int) -> Iterator[Frame]:
    """Yield a file's frames. If it is damaged, a last one raises the cause when it is read."""
    if is_video(path):
        import_av()
    number = -every
    try:
        for frame in (_of_video if is_video(path) else _of_stack)(path, every):
            number = frame.number
            yield frame
        if number < 0:
            raise ValueError("it has no frames")
    except Exception as error:  # Pillow and FFmpeg raise many kinds
        cause = Unreadable.from_error(error)
        yield Frame(path, number + every, None, functools.partial(_raise, cause))


def _raise(error: Exception) -> Image.Image:
    raise error


def _of_stack(path: Path, every: int) -> Iterator[Frame]:
    milliseconds = 0.0
    with open_image(path) as stored:
        for number, page in enumerate(ImageSequence.Iterator(stored)):
            is_timed = stored.format != "TIFF"
            if is_timed:
                page.load()  # which tells a WebP frame's duration
            if number % every == 0:
                time = milliseconds / 1000 if is_timed else None
                yield Frame(path, number, time, page.copy().copy)
            milliseconds += page.info.get("duration", 0)


def _of_video(path: Path, every: int) -> Iterator[Frame]:
    with open_video(path) as container:
        if not container.streams.video:
            raise ValueError("it has no pictures")
        stream = container.streams.best("video")
        codec = stream.codec_context
        if codec is None:
            raise ValueError("its codec is unknown")
        if codec.width * codec.height > MOST_PIXELS:
            raise ValueError(f"{codec.width}x{codec.height} is past {PIXEL_LIMIT}")
        codec.thread_type = "SLICE"  # Threads for whole frames would hide a damaged end.
        start = None
        for number, frame in itertools.islice(enumerate(container.decode(stream)), 0, None, every):
            start = frame.time if start is None else start
            time = None if frame.time is None else round(frame.time - start, 6)
            yield Frame(path, number, time, functools.partial(_upright, frame))


def _upright(frame: Any) -> Image.Image:
    """A phone stores its frames as its sensor lies, with the angle to turn them by."""
    picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture
