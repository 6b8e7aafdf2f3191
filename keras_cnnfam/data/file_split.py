"""Labelled image files as a `Split`."""

import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

from keras_cnnfam.data.decoding import decode_file
from keras_cnnfam.data.inspection import ImageFile, digest_of, stamp_of
from keras_cnnfam.data.photo_cache import PhotoCache, cache_limit
from keras_cnnfam.data.pillow_decoding import FULL_SIZE, decoded_side, upright_sides
from keras_cnnfam.data.split import WHITE, IndexedSplit
from keras_cnnfam.data.windows import ChooseWindow
from keras_cnnfam.formats.learnt import shortened


@dataclass(frozen=True, eq=False, kw_only=True)
class FileSplit(IndexedSplit):
    paths: tf.Tensor
    orientations: tf.Tensor
    digests: np.ndarray
    stamps: np.ndarray
    stored_sketches: np.ndarray
    root: Path | None = None  # from which reports name the files
    least_side: int = FULL_SIZE
    cache: PhotoCache | None = None
    # By `least_side`. The splits of one store share them.
    caches: dict[int, PhotoCache] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Sequence[ImageFile], **fields: Any) -> Self:
        """Return a store of these files. Without `labels` among `fields`, they have no classes."""
        unlabelled: dict[str, Any] = {"classes": 1, "labels": np.zeros(len(files), np.int64)}
        folders = {file.path.absolute().parent for file in files}
        # Files on two drives have no folder in common.
        root = os.path.commonpath(folders) if len({x.anchor for x in folders}) == 1 else None
        with tf.device("CPU"):
            return cls(
                root=Path(root) if root else None,
                white=max(file.white for file in files),
                channels=3,
                rows=np.arange(len(files)),
                paths=tf.constant([os.fsencode(file.path.absolute()) for file in files]),
                orientations=tf.constant([file.orientation for file in files]),
                digests=np.array([file.digest for file in files]),
                stamps=np.array([file.stamp for file in files], np.int64),
                stored_sketches=np.stack([file.sketch for file in files]),
                **unlabelled | fields,
            )

    def for_resizing_to(self, side: int) -> Self:
        return replace(self, least_side=decoded_side(side))

    def for_many_passes(self) -> Self:
        if self.least_side not in self.caches and (limit := cache_limit()):
            self.caches[self.least_side] = PhotoCache(limit)
        return replace(self, cache=self.caches.get(self.least_side))

    def describe(self, position: int) -> str:
        path = self.path_at(position)
        is_inside = self.root is not None and path.is_relative_to(self.root)
        return path.relative_to(self.root or "").as_posix() if is_inside else path.name

    def path_at(self, position: int) -> Path:
        return Path(os.fsdecode(self.paths[self.rows[position]].numpy()))

    def some_sides(self, count: int) -> list[tuple[int, int]]:
        paths = map(self.path_at, range(0, len(self), max(1, len(self) // count)))
        return [upright_sides(path) for path in paths]

    def files(self) -> Iterator[tuple[ImageFile, int]]:
        """Yield each file as it was when it was checked, with its label."""
        paths, orientations = self.paths.numpy(), self.orientations.numpy()
        for row in self.rows:
            # NumPy drops the zeros that end a string of bytes.
            path, digest = Path(os.fsdecode(paths[row])), self.digests[row].ljust(16, b"\0")
            stamp, sketch = self.stamps[row], self.stored_sketches[row]
            yield ImageFile(path, int(orientations[row]), digest, stamp, sketch), self.labels[row]

    def sketches(self) -> np.ndarray:
        return self.stored_sketches[self.rows]

    def contents(self) -> np.ndarray:
        return shortened(self.digests[self.rows])

    def changed_files(self) -> list[Path]:
        def is_changed(file: ImageFile) -> bool:
            try:
                return stamp_of(file.path) != file.stamp and digest_of(file.path) != file.digest
            except OSError:
                return True

        return [file.path for file, _ in self.files() if is_changed(file)]

    def fingerprint(self) -> str:
        columns = (self.digests, *self.columns.values())
        return hashlib.sha256(b"".join(each[self.rows].tobytes() for each in columns)).hexdigest()

    def _image(self, row: tf.Tensor, choose: ChooseWindow | None) -> tf.Tensor:
        path, orientation = tf.gather(self.paths, row), tf.gather(self.orientations, row)
        decode = functools.partial(
            decode_file, path, orientation, self.least_side, white=self._white
        )
        return self.cache.read(row, decode, choose) if self.cache else decode(choose)

    @property
    def _white(self) -> int | None:
        return self.white if self.white > WHITE else None

    def _shuffled_originals(self) -> tuple[np.ndarray, np.ndarray]:
        # In the order of their contents' hashes, so that renaming files changes nothing.
        _, firsts, which = np.unique(
            self.digests[self.rows], return_index=True, return_inverse=True
        )
        return self.rows[firsts], self.rows[firsts][which]
