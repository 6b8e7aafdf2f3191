"""Distances on the Earth. A place is a latitude and a longitude in degrees, on the last axis."""

import numpy as np

from keras_cnnfam.tasks.scoring import Figures

DISTANCES_KM = (1, 25, 200, 750, 2500)

_RADIUS_KM = 6371.0


def as_vectors(places: np.ndarray) -> np.ndarray:
    lat, lon = np.moveaxis(np.radians(places, dtype=np.float64), -1, 0)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def as_places(vectors: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], -1))


def kilometres(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return great-circle distances."""
    chords = np.linalg.norm(as_vectors(first) - as_vectors(second), axis=-1)
    return 2 * _RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1))


def shares_within(errors_km: np.ndarray) -> Figures:
    return {str(limit): float(np.mean(errors_km <= limit)) for limit in DISTANCES_KM}
