"""From mixed precision back to float32."""

from typing import Any

import keras


def in_float32(outputs: Any) -> Any:
    return keras.tree.map_structure(lambda each: keras.ops.cast(each, "float32"), outputs)
