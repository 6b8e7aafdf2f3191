"""What travels with a model besides its layers: its task, test framing, names and origin."""

from dataclasses import asdict, dataclass
from typing import Any

from keras_cnnfam._support.errors import require_choice, require_int, require_number
from keras_cnnfam.formats.records import require_readable_version

FORMAT_VERSION = 2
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
    """What is known of a model besides its layers. `save` and `export` store it with the model.

    Attributes:
        view: How a test image is resized and cropped.
        class_names: The name of each output, for a model of classes or tags.
        recipe: The name of the recipe that trained it.
        weights: The pretrained weights that it started from.
        auxiliary_weights: The weight in the loss of each output after the first.
        test_set: A fingerprint of the images that its run was tested on.
        task: The `name` of its task, such as "classification". None where it has none, as for a
            backbone, or where that was not recorded.
        outputs: What the outputs mean: "probabilities", "logits", "embedding", "features", or the
            words of a user's task.
    """

    view: View
    class_names: tuple[str, ...] | None = None
    recipe: str | None = None
    weights: str | None = None
    auxiliary_weights: tuple[float, ...] = ()
    test_set: str | None = None
    task: str | None = None
    outputs: str | None = None

    @staticmethod
    def of(model: Any) -> "Card | None":
        """Return a model's card, or None for a model that we neither built nor trained."""
        return getattr(model, _ATTRIBUTE, None)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Card":
        require_readable_version("The model", content["format_version"], FORMAT_VERSION)
        names = content["class_names"]
        if content["format_version"] == 1 and content["recipe"] == "distill" and not names:
            # Version 1 has no task, but only a student of embeddings was left without names.
            content = content | {"task": "embedding", "outputs": "embedding"}
        return cls(
            View(**content["view"]),
            tuple(names) if names else None,
            auxiliary_weights=tuple(content.get("auxiliary_weights", ())),
            **{k: content.get(k) for k in ("recipe", "weights", "test_set", "task", "outputs")},
        )


def attach_card(model: Any, card: Card | None) -> None:
    setattr(model, _ATTRIBUTE, card)
