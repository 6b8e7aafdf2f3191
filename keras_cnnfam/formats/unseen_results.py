"""A run's answers for its own images, each from a head that had not learnt from that image."""

import io
import zipfile
from typing import NamedTuple

import numpy as np

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam._support.files import Location, replacing
from keras_cnnfam.formats.records import require_readable_version

FILE = "cross_validation.npz"
FORMAT_VERSION = 1


class UnseenResults(NamedTuple):
    positions: np.ndarray  # in the data, ascending
    outputs: np.ndarray
    fingerprint: str  # of the data

    def write(self, path: Location) -> None:
        with replacing(path) as draft:
            np.savez(draft, format_version=FORMAT_VERSION, **self._asdict())

    @classmethod
    def read(cls, path: Location) -> "UnseenResults":
        try:
            stored = np.load(io.BytesIO(path.read_bytes()), allow_pickle=False)
            require_readable_version(str(path), int(stored["format_version"]), FORMAT_VERSION)
            return cls(stored["positions"], stored["outputs"], stored["fingerprint"].item())
        except UsageError:
            raise
        except (ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
            raise UsageError(f"{path} is damaged: {error}.") from error
