"""What travels with a model besides its layers: its task, test framing, names and origin."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from keras_cnnfam._support.errors import UsageError, require_choice, require_int, require_number
from keras_cnnfam.formats.card_migrations import migrated
from keras_cnnfam.formats.familiar import Familiar
from keras_cnnfam.formats.learnt import Learnt
from keras_cnnfam.formats.legend import Legend
from keras_cnnfam.formats.records import checked, refusing_damage

FORMAT_VERSION = 3
_ATTRIBUTE = "_cnnfam_card"


@dataclass(frozen=True)
class View:
    """How a test image is resized and cropped to fit a model.

    Args:
        size: Side of the square that is cut from the centre of the resized image.
        crop_fraction: `size` over the resized side; 0.875 is "resize to 256, crop 224". Above 1,
            the image is smaller than the square, and gets a black border.
        keep_aspect: Resize the shorter side. If False, squash both sides.
        interpolation: "bilinear" or "bicubic"; or "aliased", which is bilinear with no smoothing.
        width: For an oblong input, whose height is `size`. With `keep_aspect`, the largest central
            part of that shape is cut; without, the whole image is squashed to it.
        longest: For a detector that takes any size. Nothing is cut: the shorter side becomes
            `size`, unless the longer would then pass this.
        pads: Cut nothing, and fill the rest of the input with grey.
        frames_itself: The model takes images of any size as they are, as an ensemble's export may.

    Example:
        view = cf.data.View(224, crop_fraction=0.875)  # resize to 256, and cut 224
    """

    size: int
    crop_fraction: float = 1.0
    keep_aspect: bool = True
    interpolation: str = "bilinear"
    width: int | None = None
    longest: int | None = None
    pads: bool = False
    frames_itself: bool = False

    def __post_init__(self) -> None:
        require_int("size", self.size)
        require_number("crop_fraction", self.crop_fraction, above=0, at_most=2)
        require_choice("interpolation", self.interpolation, ("bilinear", "bicubic", "aliased"))
        if self.longest is not None:
            require_int("longest", self.longest, minimum=self.size)
        if self.width is not None:
            require_int("width", self.width)
        if (self.width or self.pads) and self.crop_fraction != 1:
            raise UsageError("An oblong or padded view needs crop_fraction=1.")
        if self.pads and not self.keep_aspect:
            raise UsageError("A view that pads needs keep_aspect=True.")

    @property
    def framing(self) -> str:
        """How an image of another shape is made to fit: "crop", "squash" or "pad"."""
        return "pad" if self.pads else "crop" if self.keep_aspect else "squash"

    @classmethod
    def whole(cls, height: int, width: int, interpolation: str = "bilinear") -> "View":
        """Return the view that resizes all of an image to this size, and crops nothing."""
        return cls(height, 1.0, False, interpolation, None if width == height else width)

    @property
    def sides(self) -> tuple[int | None, int | None]:
        """The height and width of a framed image, or None where they depend on the image."""
        is_free = self.longest or self.frames_itself
        return (None, None) if is_free else (self.size, self.width or self.size)

    @property
    def resize(self) -> int:
        return round(self.size / self.crop_fraction)

    @property
    def border(self) -> int:
        """The black pixels on each side of a resized image that is smaller than the square."""
        return max(0, (self.size - self.resize + 1) // 2)


@dataclass(frozen=True)
class OperatingPoint:
    """An image is positive if the probabilities of these classes add up to the `threshold`.

    It was chosen for the `recall` or the `min_precision`, if either is given.
    """

    positive: tuple[str, ...]
    threshold: float = 0.5
    recall: float | None = None
    min_precision: float | None = None


@dataclass(frozen=True)
class Card:
    """What a model needs besides its layers: its task, its class names and how to resize for it.

    `save` and `export` store the card with the model, and `predict` and `evaluate` read it.

    Attributes:
        view: How a test image is resized and cropped.
        class_names: The name of each output, for a model of classes or tags.
        recipe: The name of the recipe that trained it.
        weights: The pretrained weights that it started from.
        auxiliary_weights: The weight in the loss of each output after the first.
        test_set: A fingerprint of the images that its run was tested on.
        task: The `name` of its task, such as "classification". None where it has none, as for a
            backbone, or where that was not recorded.
        outputs: What the outputs mean: "probabilities", "logits", "embedding", "features", "boxes",
            "values", or the words of a user's task.
        licence: Those weights' licence, as their publisher states it.
        threshold: For a detector: the score that best parted objects from false alarms on held-out
            images. `predict` shows what passes it. For embeddings: the cosine above which two
            images are taken to be of one identity.
        thresholds: For tags: the least probability of each, chosen on held-out images.
        columns: The table's columns that it learnt from. They name a regression's outputs.
        places: For geolocation: the latitude and longitude that each output stands for. The
            `class_names` are then the tokens of S2 cells.
        white: For a model of images of more than 8 bits: the value that becomes 255.
        cross_validated: A fingerprint of the images that it learnt from, where none were set aside.
        familiar: What its training photos look like to it, so that others can be flagged.
        learnt: Digests of the images that trained or chose it, or any model that it was made from.
        group: The column or pattern that gave those images their groups.
        weights_checksum: The hash of the file that `weights` came from.
        operating_point: For a classifier: its `positive` classes, and their `threshold`.
        photo_side: For a detector: the root of its larger training photos' area, in pixels.
            `predict` may take a much larger photo in tiles. For masks: that of the tiles, if it
            learnt from crops.
        photo_aspect: For a detector: its training photos' median width over height.
        legend: For masks: each class's value in the training masks, and the ignored values.

    Example:
        card = cf.Card.of(cf.load("run"))
        print(card.task, card.class_names, card.view.size)
    """

    view: View
    class_names: tuple[str, ...] | None = None
    recipe: str | None = None
    weights: str | None = None
    auxiliary_weights: tuple[float, ...] = ()
    test_set: str | None = None
    task: str | None = None
    outputs: str | None = None
    licence: str | None = None
    threshold: float | None = None
    thresholds: tuple[float, ...] = ()
    columns: tuple[str, ...] = ()
    places: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    white: int | None = None
    cross_validated: str | None = None
    familiar: Familiar | None = field(default=None, repr=False)
    learnt: Learnt = field(default=(), repr=False)
    group: str | None = None
    weights_checksum: str | None = None
    operating_point: OperatingPoint | None = None
    photo_side: int | None = None
    photo_aspect: float | None = None
    legend: Legend | None = None

    @staticmethod
    def of(model: Any) -> "Card | None":
        """Return a model's card, or None for a model that we neither built nor trained."""
        return getattr(model, _ATTRIBUTE, None)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_json(cls, content: Any, subject: object = "The model") -> "Card":
        import msgspec

        subject = f"The card of {subject}"
        content = checked(migrated(content), "card", subject, FORMAT_VERSION)
        given = {key: value for key, value in content.items() if value is not None}
        with refusing_damage(subject):
            card = msgspec.convert(given, cls)
            for key in given.keys() & {"thresholds", "places"}:
                if len(given[key]) not in (0, len(card.class_names or ())):
                    raise ValueError(f"its {key} lack their names")
            if card.familiar and not card.familiar.is_readable():
                raise ValueError("'familiar' cannot be read")
            if not all(seen.is_readable() for seen in card.learnt):
                raise ValueError("'learnt' cannot be read")
            if card.legend and len(card.legend.pixels()) != len(card.class_names or ()):
                raise ValueError("its legend does not fit its classes")
            point = card.operating_point
            if point and not set(point.positive) <= set(card.class_names or ()):
                raise ValueError("its positive classes are not among its classes")
        return replace(card, class_names=card.class_names or None)


def attach_card(model: Any, card: Card | None) -> None:
    setattr(model, _ATTRIBUTE, card)
