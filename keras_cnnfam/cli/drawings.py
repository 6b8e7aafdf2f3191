"""What `predict --draw` writes: a picture for each photo, and a video for each file of frames."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

from PIL import Image

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import replacing
from keras_cnnfam.cli import pictures
from keras_cnnfam.data.frames import Frame, has_frames, import_av

_TICK = Fraction(1, 90_000)  # of a second
_PAGES_A_SECOND = 5  # for a stack, which has no times


class Drawings:
    """Enter it, and `add` pictures in order. A video appears only when it is whole."""

    def __init__(self, inputs: list[Path], folder: Path, word: str) -> None:
        names = pictures.names_in(folder, inputs, f"_{word}.jpg")
        self._files = {
            each: name.with_suffix(".mp4") if has_frames(each) else name
            for each, name in zip(inputs, names, strict=True)
        }
        pictures.require_free(list(self._files.values()), "--draw")
        if any(file.suffix == ".mp4" for file in self._files.values()):
            import_av()
        self._open = ExitStack()
        self._video: _Video | None = None
        self.written = set[Path]()

    def __enter__(self) -> "Drawings":
        return self

    def __exit__(self, *error: Any) -> None:
        self._open.__exit__(*error)

    def add(self, image: Path | Frame, picture: Image.Image) -> None:
        file = self._files[image.path if isinstance(image, Frame) else image]
        if not isinstance(image, Frame):
            pictures.save(picture, file, pictures.BOXES)
        else:
            if self._video is None or file not in self.written:
                self._open.close()
                self._video = _Video(self._open.enter_context(replacing(file)), picture.size)
                self._open.callback(self._video.close)
            has_time = image.time is not None
            self._video.add(picture, image.time if has_time else image.number / _PAGES_A_SECOND)
        self.written.add(file)


class MaskFiles:
    """What `predict --masks` writes: STEM.png for a photo, and STEM/000012.png for a frame."""

    def __init__(self, inputs: list[Path], folder: Path, presenter: Any) -> None:
        if presenter.picture_name != "mask":
            raise UsageError(f"The model's task is {presenter.task.name}, which gives no masks.")
        self._files = dict(zip(inputs, pictures.names_in(folder, inputs, ".png"), strict=True))
        pictures.require_free(list(self._files.values()), "--masks")
        self._presenter, self.written = presenter, 0

    def add(self, image: Path | Frame, row: dict[str, Any]) -> None:
        if isinstance(image, Frame):
            file = self._files[image.path].with_suffix("") / f"{image.number:06d}.png"
            pictures.require_free([file], "--masks")
        else:
            file = self._files[image]
        pictures.save(self._presenter.picture(row), file, pictures.MASK)
        self.written += 1


class _Video:
    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._container = import_av().open(str(path.absolute()), "w", "mp4")
        self._container.metadata["comment"] = pictures.BOXES
        self._stream = self._container.add_stream("libx264", options={"preset": "veryfast"})
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)  # as H.264 needs
        codec.time_base = _TICK
        self._last_tick = -1

    def add(self, picture: Image.Image, seconds: Any) -> None:
        frame = import_av().VideoFrame.from_image(picture)
        self._last_tick = max(self._last_tick + 1, round(seconds / _TICK))
        frame.pts, frame.time_base = self._last_tick, _TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()
