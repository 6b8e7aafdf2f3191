"""The images that a model has learnt from, as digests. `data.likeness.digests` has the method."""

import base64
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

Role = Literal["trained", "chose"]


@dataclass(frozen=True)
class Seen:
    """Images that trained a model, or chose its epoch or thresholds. Arrays are in base64.

    Attributes:
        patterns: A row of bytes for each image: `bits` bits of its pattern, then its brightness,
            and its gap from other images.
        contents: 8 bytes of a hash of each image that has no telling pattern.
        groups: 8 bytes of a hash of each group's name.
        others: Such hashes of test images that the patterns match by mistake, as the run found.
        whole: The fingerprint of a set, whose images an earlier release did not list.
    """

    role: Role
    bits: int = 0
    patterns: str = ""
    contents: str = ""
    groups: str = ""
    others: str = ""
    whole: str | None = None

    def rows(self) -> np.ndarray:
        return _decoded(self.patterns, np.uint8).reshape(-1, self.bits // 8 + 2)

    def content_digests(self) -> np.ndarray:
        return _decoded(self.contents, "<i8")

    def other_digests(self) -> np.ndarray:
        return _decoded(self.others, "<i8")

    def group_digests(self) -> np.ndarray:
        return _decoded(self.groups, "<i8")

    def is_readable(self) -> bool:
        try:
            rows, *_ = (
                self.rows(),
                self.content_digests(),
                self.group_digests(),
                self.other_digests(),
            )
        except ValueError:
            return False
        return self.bits in (64, 128, 256) or not len(rows)


Learnt = tuple[Seen, ...]


def merged(*records: Iterable[Seen]) -> Learnt:
    return tuple(dict.fromkeys(seen for record in records for seen in record))


def encoded(array: np.ndarray) -> str:
    return base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()


def shortened(hashes: Iterable[bytes]) -> np.ndarray:
    """Return the first 8 bytes of each hash, as a number."""
    return np.frombuffer(b"".join(each[:8].ljust(8, b"\0") for each in hashes), "<i8")


def as_text(learnt: Learnt) -> str:
    return json.dumps([asdict(seen) for seen in learnt])


def from_text(text: str) -> Learnt:
    return tuple(Seen(**fields) for fields in json.loads(text))


def _decoded(text: str, dtype: type | str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype)
