"""The feature pyramid (Lin et al. 2017), and the anchors that go with one."""

from collections.abc import Mapping, Sequence

from keras import KerasTensor

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.layers.detection.anchors import Shape, shapes_of
from keras_cnnfam.layers.detection.maps import EnlargeAndAdd
from keras_cnnfam.layers.parts import Parts, chain


def pyramid(
    levels: Mapping[int, KerasTensor], finest: int, width: int, parts: Parts
) -> dict[int, KerasTensor]:
    """Return a map of `width` channels for each level from `finest`, with coarser ones added."""
    if finest not in levels:
        raise UsageError(
            f"finest_level must be one of the backbone's {list(levels)}; got {finest}."
        )

    def conv(name: str, size: int, x: KerasTensor) -> KerasTensor:
        return chain([*parts.conv(name, width, size), *parts.bn(name)], x)

    maps, above = {}, None
    for level in sorted((each for each in levels if each >= finest), reverse=True):
        x = conv(f"pyramid{level}_lateral", 1, levels[level])
        above = x if above is None else parts.make(EnlargeAndAdd, f"pyramid{level}_add")([x, above])
        maps[level] = conv(f"pyramid{level}", 3, above)
    return dict(sorted(maps.items()))


def shapes_by_map(sizes: Sequence[float], ratios: Sequence[float], maps: int) -> list[list[Shape]]:
    each, remainder = divmod(len(sizes), maps)
    if remainder:
        raise UsageError(f"anchor_sizes must divide evenly among {maps} maps; got {len(sizes)}.")
    return [shapes_of(sizes[n * each : (n + 1) * each], ratios) for n in range(maps)]
