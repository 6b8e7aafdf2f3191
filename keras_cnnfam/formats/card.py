"""What travels with a model besides its layers: test-time framing, class names, provenance."""

from dataclasses import asdict, dataclass
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_choice, require_int, require_number

FORMAT_VERSION = 1
_ATTRIBUTE = "_cnnfam_card"


@dataclass(frozen=True)
class View:
    """How a test image is framed: resize it, then cut a `size` x `size` square from the centre.

    Args:
        size: Side of the square.
        crop_fraction: `size` over the resized side; 0.875 is "resize to 256, crop 224". Above 1,
            the image is smaller than the square, and gets a black border.
        keep_aspect: Resize the shorter side. If False, squash both sides.
        interpolation: "bilinear" or "bicubic".
    """

    size: int
    crop_fraction: float = 1.0
    keep_aspect: bool = True
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        require_int("size", self.size)
        require_number("crop_fraction", self.crop_fraction, above=0, at_most=2)
        require_choice("interpolation", self.interpolation, ("bilinear", "bicubic"))

    @property
    def resize(self) -> int:
        return round(self.size / self.crop_fraction)


@dataclass(frozen=True)
class Card:
    view: View
    class_names: tuple[str, ...] | None = None
    recipe: str | None = None
    weights: str | None = None  # the pretrained weights that the model started from
    auxiliary_weights: tuple[float, ...] = ()  # in the loss, for each output after the first
    test_set: str | None = None  # the fingerprint of the images that its run was tested on

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Card":
        require_readable_version("The model", content["format_version"], FORMAT_VERSION)
        names = content["class_names"]
        return cls(
            View(**content["view"]),
            tuple(names) if names else None,
            content["recipe"],
            content.get("weights"),
            tuple(content.get("auxiliary_weights", ())),
            content.get("test_set"),
        )


def require_readable_version(subject: str, version: int, newest: int) -> None:
    if version > newest:
        raise UsageError(
            f"{subject} has format version {version}, and this release reads up to {newest}. "
            "Upgrade keras_cnnfam."
        )


def card_of(model: Any) -> Card | None:
    return getattr(model, _ATTRIBUTE, None)


def attach_card(model: Any, card: Card | None) -> None:
    setattr(model, _ATTRIBUTE, card)
