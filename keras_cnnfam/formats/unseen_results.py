"""A run's answers for its own images, each from a head that had not learnt from that image."""

import io
import zipfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, replacing
from keras_cnnfam.formats.records import require_readable_version

FILE = "cross_validation.npz"
FORMAT_VERSION = 2


class UnseenResults(NamedTuple):
    """Each row of `outputs` is for the image with that hash among `contents`.

    Version 1 has their positions in place of hashes, in the data with this `fingerprint`.
    """

    contents: np.ndarray
    outputs: np.ndarray
    fingerprint: str | None = None

    def by_content(
        self, contents: np.ndarray, fingerprint: Callable[[], str]
    ) -> dict[int, np.ndarray]:
        """Return the outputs by their image's hash, given some data's hashes and fingerprint."""
        if self.fingerprint and self.fingerprint != fingerprint():
            return {}
        own = contents[self.contents] if self.fingerprint else self.contents
        return dict(zip(own.tolist(), self.outputs, strict=True))

    def write(self, path: Location) -> None:
        with replacing(path) as draft:
            np.savez(
                draft, format_version=FORMAT_VERSION, contents=self.contents, outputs=self.outputs
            )

    @classmethod
    def read(cls, path: Location) -> "UnseenResults":
        try:
            stored = np.load(io.BytesIO(path.read_bytes()), allow_pickle=False)
            version = int(stored["format_version"])
            require_readable_version(str(path), version, FORMAT_VERSION)
            if version == 1:
                return cls(stored["positions"], stored["outputs"], stored["fingerprint"].item())
            return cls(stored["contents"], stored["outputs"])
        except UsageError:
            raise
        except (ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
            raise UsageError(f"{path} is damaged: {error}.") from error
