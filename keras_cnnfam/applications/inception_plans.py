"""The released Inception networks, layer by layer, in the notation of `InceptionModule`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """One step (a text) or one module (its branches). `scale` makes the module residual."""

    name: str
    steps: str | tuple[str, ...]
    scale: float | None = None
    activate: bool = True

    @property
    def is_strided(self) -> bool:
        return "/2" in str(self.steps)


def _stem(*steps: str | tuple[str, ...]) -> list[Stage]:
    return [Stage(f"stem{number}", step) for number, step in enumerate(steps, 1)]


def _repeat(
    name: str, count: int, branches: tuple[str, ...], scale: float | None = None
) -> list[Stage]:
    return [Stage(f"{name}_{number}", branches, scale) for number in range(1, count + 1)]


def _v3_35(pooled: int) -> tuple[str, ...]:
    return "1x1 64", "1x1 48, 5x5 64", "1x1 64, 3x3 96, 3x3 96", f"avg, 1x1 {pooled}"


def _v3_17(inner: int) -> tuple[str, ...]:
    return (
        "1x1 192",
        f"1x1 {inner}, 1x7 {inner}, 7x1 192",
        f"1x1 {inner}, 7x1 {inner}, 1x7 {inner}, 7x1 {inner}, 1x7 192",
        "avg, 1x1 192",
    )


_FIRST_STEPS = ("3x3/2 32", "3x3 32 valid", "3x3 64")
_V3_STEM = _stem(*_FIRST_STEPS, "max/2", "1x1 80", "3x3 192 valid", "max/2")
_V3_8 = (
    "1x1 320",
    "1x1 384, 1x3 384 | 3x1 384",
    "1x1 448, 3x3 384, 1x3 384 | 3x1 384",
    "avg, 1x1 192",
)

_UNSTRIDED_STEM = [Stage("stem1", "3x3 32 valid"), *_V3_STEM[1:]]
# By input size. The paper's stems for small images cost about the same as its usual one.
V3_STEMS = {
    299: _V3_STEM,
    151: _UNSTRIDED_STEM,
    79: [stage for stage in _UNSTRIDED_STEM if stage.name != "stem4"],
}
V3_MODULES = (
    Stage("mixed5b", _v3_35(32)),
    Stage("mixed5c", _v3_35(64)),
    Stage("mixed5d", _v3_35(64)),
    Stage("mixed6a", ("3x3/2 384", "1x1 64, 3x3 96, 3x3/2 96", "max/2")),
    Stage("mixed6b", _v3_17(128)),
    Stage("mixed6c", _v3_17(160)),
    Stage("mixed6d", _v3_17(160)),
    Stage("mixed6e", _v3_17(192)),
    Stage("mixed7a", ("1x1 192, 3x3/2 320", "1x1 192, 1x7 192, 7x1 192, 3x3/2 192", "max/2")),
    Stage("mixed7b", _V3_8),
    Stage("mixed7c", _V3_8),
)

_V4_A = ("1x1 96", "1x1 64, 3x3 96", "1x1 64, 3x3 96, 3x3 96", "avg, 1x1 96")
_V4_B = (
    "1x1 384",
    "1x1 192, 1x7 224, 7x1 256",
    "1x1 192, 7x1 192, 1x7 224, 7x1 224, 1x7 256",
    "avg, 1x1 128",
)
_V4_C = (
    "1x1 256",
    "1x1 384, 1x3 256 | 3x1 256",
    "1x1 384, 3x1 448, 1x3 512, 1x3 256 | 3x1 256",
    "avg, 1x1 256",
)

V4 = (
    *_stem(
        *_FIRST_STEPS,
        ("max/2", "3x3/2 96"),
        ("1x1 64, 3x3 96 valid", "1x1 64, 1x7 64, 7x1 64, 3x3 96 valid"),
        ("3x3/2 192", "max/2"),
    ),
    *_repeat("inception_a", 4, _V4_A),
    Stage("reduction_a", ("3x3/2 384", "1x1 192, 3x3 224, 3x3/2 256", "max/2")),
    *_repeat("inception_b", 7, _V4_B),
    Stage("reduction_b", ("1x1 192, 3x3/2 192", "1x1 256, 1x7 256, 7x1 320, 3x3/2 320", "max/2")),
    *_repeat("inception_c", 3, _V4_C),
)

_BLOCK8 = ("1x1 192", "1x1 192, 1x3 224, 3x1 256")

RESNET_V2 = (
    *_V3_STEM,
    Stage("mixed5b", ("1x1 96", "1x1 48, 5x5 64", "1x1 64, 3x3 96, 3x3 96", "avg, 1x1 64")),
    *_repeat("block35", 10, ("1x1 32", "1x1 32, 3x3 32", "1x1 32, 3x3 48, 3x3 64"), 0.17),
    Stage("mixed6a", ("3x3/2 384", "1x1 256, 3x3 256, 3x3/2 384", "max/2")),
    *_repeat("block17", 20, ("1x1 192", "1x1 128, 1x7 160, 7x1 192"), 0.1),
    Stage(
        "mixed7a",
        ("1x1 256, 3x3/2 384", "1x1 256, 3x3/2 288", "1x1 256, 3x3 288, 3x3/2 320", "max/2"),
    ),
    *_repeat("block8", 9, _BLOCK8, 0.2),
    Stage("block8_10", _BLOCK8, 1.0, activate=False),
    Stage("final", "1x1 1536"),
)
