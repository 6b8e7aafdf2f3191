"""PlaNet's partition: S2 cells that are small where photos are dense."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import s2cell

from keras_cnnfam.tasks.geolocation.sphere import as_places, as_vectors

_FACES, _FACE_BITS = 6, 61  # a cell of level n has 2**(61 - 2n) ids, of which the odd are leaves
_FACE_KM, _DEEPEST = 9220, 30  # the mean width of a face, and the level of the leaves
FINEST_KM = 10.0
_COMPARED_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False)
class Cells:
    """In the order of their ids. `places` has about the mean of each one's photos."""

    tokens: Sequence[str]
    places: np.ndarray

    @classmethod
    def partition(
        cls, places: np.ndarray, most: int, least: int, finest_km: float = FINEST_KM
    ) -> Self:
        """Split every cell of over `most` places in four, then drop those of under `least`.

        No cell, and no cell's place, says where a photo was more finely than `finest_km`.
        """
        least_span = 1 << (_FACE_BITS - 2 * _level_of(finest_km))
        leaves = _leaves(places)
        order = np.argsort(leaves)
        leaves, vectors, tokens, means = leaves[order], as_vectors(places)[order], [], []
        pending = [(face << _FACE_BITS, 1 << _FACE_BITS) for face in reversed(range(_FACES))]
        while pending:
            first, span = pending.pop()
            start, end = np.searchsorted(leaves, np.array([first, first + span], np.uint64))
            if end - start > most and span > least_span:
                pending += [(first + n * span // 4, span // 4) for n in reversed(range(4))]
            elif end - start >= least:
                tokens.append(s2cell.cell_id_to_token(first + span // 2))
                means.append(vectors[start:end].mean(0))
        return cls(tuple(tokens), coarsened(as_places(np.reshape(means, (-1, 3))), finest_km))

    def holding(self, places: np.ndarray) -> np.ndarray:
        """Return the number of each place's cell, or -1 where there is none."""
        ids = [s2cell.token_to_cell_id(token) for token in self.tokens]
        firsts, ends = np.array([(x - (x & -x), x + (x & -x)) for x in ids], np.uint64).T
        leaves = _leaves(places)
        found = np.searchsorted(firsts, leaves, "right") - 1
        return np.where((found >= 0) & (leaves < ends[found]), found, -1)

    def nearest(self, places: np.ndarray) -> np.ndarray:
        """Return the number of each place's cell or, where it has none, of the nearest."""
        found, means = self.holding(places), as_vectors(self.places)
        outside = np.flatnonzero(found < 0)
        for rows in np.array_split(outside, 1 + len(outside) * len(means) // _COMPARED_AT_ONCE):
            found[rows] = (as_vectors(places[rows]) @ means.T).argmax(1)
        return found


def coarsened(places: np.ndarray, km: float) -> np.ndarray:
    """Return the centre of each place's cell, of cells that are about so wide."""
    level = _level_of(km)
    ids = (s2cell.lat_lon_to_cell_id(lat, lon, level) for lat, lon in places.tolist())
    return np.reshape([*map(s2cell.cell_id_to_lat_lon, ids)], (-1, 2)).round(5)


def _level_of(km: float) -> int:
    return int(np.clip(round(np.log2(_FACE_KM / max(km, 1e-5))), 0, _DEEPEST))


def usual_limits(photos: int) -> tuple[int, int]:
    """Return `most` and `least`, so that more photos give both more cells and more in each.

    They reach PlaNet's 10,000 and 50 at 25 million photos.
    """
    most = int(np.clip(2 * np.sqrt(photos), 20, 10_000))
    return most, int(np.clip(most // 20, 2, 50))


def _leaves(places: np.ndarray) -> np.ndarray:
    ids = (s2cell.lat_lon_to_cell_id(lat, lon) for lat, lon in places.tolist())
    return np.fromiter(ids, np.uint64, len(places))
