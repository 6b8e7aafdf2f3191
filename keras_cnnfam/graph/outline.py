"""Telling one architecture from another."""

import hashlib
import json
from typing import Any

import keras

from keras_cnnfam.graph.tracing import Value, trace

_NOT_ARCHITECTURE = ("name", "seed", "dtype")


def outline(model: keras.Model) -> str:
    """Return a digest of the layers, their settings and wiring, but not of names or weights."""
    traced, places, rows = trace(model), dict[Value, int](), []
    for step in traced.steps:
        config = step.operation.get_config() if isinstance(step.operation, keras.Layer) else {}
        plain = {
            key: x for key, x in config.items() if key not in _NOT_ARCHITECTURE and _is_plain(x)
        }
        sources = [places.get(value) for value in step.inputs()]
        made = keras.tree.flatten(step.output)
        places |= {value: len(places) + number for number, value in enumerate(made)}
        rows.append(
            (type(step.operation).__name__, sorted(plain.items()), sources, [x.shape for x in made])
        )
    return hashlib.sha256(json.dumps([rows, model.count_params()]).encode()).hexdigest()[:12]


def _is_plain(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, str | int | float | None) for item in items)
