"""Each paper's augmentation and test framing, declared once for every backend."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from keras_cnnfam._support.errors import UsageError, require_choice, require_int
from keras_cnnfam.formats.card import View

# An op's name in `data.ops`, then its arguments.
Step = tuple[Any, ...]

FRAMINGS = ("crop", "squash", "pad")


class Augmentation(NamedTuple):
    """The training steps for a test view, that view's fields after its size, and its kind."""

    steps: Callable[[View], list[Step]]
    crop_fraction: float = 1.0
    keep_aspect: bool = True
    interpolation: str = "bilinear"
    moves_boxes: bool = False


_FLIP, _PCA, _JITTER = ("flip",), ("pca_color",), ("color_jitter",)
_FOR_MASKS = ("warp",), ("color_jitter", 0.3)
_OWN_OP = "own_op"
_MOVES = ("area_crop", "warp")
_SLIM_COLOURS = ("brightness_saturation",)


def _centre(view: View) -> list[Step]:
    return [("center_crop", view)]


def _area(least: float, *then: Step, squashes: bool = True) -> Callable[[View], list[Step]]:
    """Return the steps of an augmentation that crops at least `least` of the area.

    `squashes` says whether the crops are squashed too, where the test view is.
    """

    def steps(view: View) -> list[Step]:
        shape = view.width, squashes and not view.keep_aspect
        cut = ("area_crop", view.size, least, view.interpolation, *shape)
        return [*[("pad_to_shape", view)] * view.pads, cut, *then]

    return steps


def _crop(first: Callable[[View], Step], *then: Step) -> Callable[[View], list[Step]]:
    def steps(view: View) -> list[Step]:
        if view.width or view.pads:
            raise UsageError(
                "This augmentation cuts squares. For an oblong or padded image, set "
                "data.augmentation to photos, warps, pad_crop or none."
            )
        return [first(view), ("random_crop", view.size), *then]

    return steps


def _scales(largest: int) -> Callable[[View], Step]:
    return lambda view: ("scale_jitter", view.resize, round(view.size * largest / 224))


def _with_boxes(make: Callable[[Any, View], list[Any]]) -> Augmentation:
    def steps(view: View) -> list[Step]:
        from keras_cnnfam.data import box_ops  # which needs TensorFlow

        return [(_OWN_OP, op) for op in (*make(box_ops, view), box_ops.in_pixels())]

    return Augmentation(steps, keep_aspect=False, moves_boxes=True)


AUGMENTATIONS = {
    "none": Augmentation(_centre),
    # `steps_of` gives this op its border and fill, which are settings of a recipe.
    "pad_crop": Augmentation(lambda view: [*_centre(view), ("pad_crop", view.size), _FLIP]),
    "scale_jitter": Augmentation(_crop(_scales(480), _FLIP, _PCA), 224 / 256),
    "fb": Augmentation(_area(0.08, _JITTER, _PCA, _FLIP), 224 / 256, interpolation="bicubic"),
    "squeezenet": Augmentation(_crop(lambda view: ("squash", view.resize)), 227 / 256, False),
    "mobilenet": Augmentation(_area(0.25, _FLIP, _SLIM_COLOURS, squashes=False), 0.875, False),
    "lenet": Augmentation(_centre, 32 / 28),
    "alexnet": Augmentation(
        _crop(lambda view: ("center_crop", View(view.resize)), _FLIP, _PCA), 227 / 256
    ),
    "vgg": Augmentation(_crop(_scales(512), _FLIP, _PCA), 224 / 256),
    "googlenet": Augmentation(_area(0.08, _FLIP, _JITTER), 224 / 256),
    "inception": Augmentation(
        _area(0.05, _FLIP, _SLIM_COLOURS, ("hue_contrast",), squashes=False), 0.875, False
    ),
    "senet": Augmentation(_area(0.08, _FLIP, ("rotate",), ("pixel_jitter",)), 224 / 256),
    "efficientnet": Augmentation(_area(0.08, _FLIP), 224 / 256, interpolation="bicubic"),
    "photos": Augmentation(_area(0.4, _FLIP)),
    "close_ups": Augmentation(_area(0.12, _FLIP)),
    "crops": Augmentation(_area(0.4)),
    "whole": Augmentation(_centre, keep_aspect=False),
    "whole_flip": Augmentation(lambda view: [*_centre(view), _FLIP], keep_aspect=False),
    "warps": Augmentation(lambda view: [*_centre(view), ("warp",)], keep_aspect=False),
    "masks": Augmentation(lambda view: [*_centre(view), *_FOR_MASKS], keep_aspect=False),
    "masks_flip": Augmentation(
        lambda view: [*_centre(view), *_FOR_MASKS, _FLIP], keep_aspect=False
    ),
    "boxes": _with_boxes(lambda ops, view: [ops.resize(view)]),
    "boxes_flip": _with_boxes(lambda ops, view: [ops.resize(view), ops.flip()]),
    "boxes_shift": _with_boxes(lambda ops, view: [ops.zoom(view, 1.3)]),
    "boxes_zoom": _with_boxes(lambda ops, view: [ops.zoom(view, 1.3), ops.flip()]),
    "boxes_overhead": _with_boxes(lambda ops, view: [ops.zoom(view, 1.3), ops.flip(), ops.flip(0)]),
    "ssd_crop": _with_boxes(lambda ops, view: [ops.ssd_crop(view, 1), ops.flip()]),
    "ssd": _with_boxes(lambda ops, view: [ops.ssd_colours(), ops.ssd_crop(view, 4), ops.flip()]),
}


_BUILT_IN = frozenset(AUGMENTATIONS)


def register_augmentation(name: str, ops: Iterable[Any], after: str = "none") -> None:
    """Give ops of your own a name, for a recipe's `data.augmentation`. They need TensorFlow.

    The name lasts as long as the process. A command learns it from `--module your_file.py`.

    Args:
        name: One of ours cannot be replaced.
        ops: Functions `(image, seed) -> image` that keep the size. Masks, boxes and points from
            `from_arrays` follow those of `data.ops`; with them, your own must move no pixel.
            After a detector's augmentation no op may move one, since its boxes would stay.
        after: The augmentation that they follow, which also frames the test images.

    Example:
        cf.data.register_augmentation("turned", [cf.data.ops.rotate(15)], after="pad_crop")
        recipe = cf.get_recipe("quickstart", {"data.augmentation": "turned"})
    """
    require_choice("after", after, AUGMENTATIONS)
    if name in _BUILT_IN or not all(map(callable, listed := list(ops))):
        raise UsageError(f"Give a new name and a list of functions; got {name!r} and {ops!r}.")
    base = AUGMENTATIONS[after]
    AUGMENTATIONS[name] = base._replace(
        steps=lambda view: [*base.steps(view), *((_OWN_OP, op) for op in listed)]
    )


def view_for(
    name: str,
    size: int,
    width: int | None = None,
    framing: str | None = None,
    interpolation: str | None = None,
) -> View:
    """Return how to resize and crop test images for a model trained with an augmentation.

    Args:
        name: The augmentation's name, as for `augmentation`.
        size: The images' side or, with `width`, their height.
        width: For oblong images.
        framing: "crop", "squash" or "pad", in place of the augmentation's own.
        interpolation: "bilinear" or "bicubic", in place of the augmentation's own.

    Returns:
        A `View`, for `evaluation_batches`, `save` or `export`.

    Example:
        view = cf.data.view_for("fb", 224)
    """
    require_choice("augmentation", name, AUGMENTATIONS)
    require_choice("framing", framing, (None, *FRAMINGS))
    own, width = View(size, *AUGMENTATIONS[name][1:4]), (width or None) if width != size else None
    own = replace(own, interpolation=interpolation or own.interpolation)
    if framing is None and width is None:
        return own
    keeps_aspect = own.keep_aspect if framing is None else framing != "squash"
    fraction = own.crop_fraction if framing == "crop" and width is None else 1.0
    return View(size, fraction, keeps_aspect, own.interpolation, width, pads=framing == "pad")


def steps_of(name: str, size: int | View, padding: int = 4, mean: ArrayLike = 0.0) -> list[Step]:
    require_choice("augmentation", name, AUGMENTATIONS)
    view = size if isinstance(size, View) else view_for(name, size)
    require_int("padding", padding, minimum=0)
    steps = AUGMENTATIONS[name].steps(view)
    if (bare := ("pad_crop", view.size)) not in steps:
        return steps
    # The zeros go around the centred image, as in the papers.
    at, centre = steps.index(bare), ("shift", -np.asarray(mean))
    cut = (*bare, padding, view.width) if view.width else (*bare, padding)
    return [*steps[:at], centre, cut, _FLIP, ("shift", mean), *steps[at + 2 :]]


def less_harmful(steps: list[Step], view: View, mirrors: bool, moves: bool) -> list[Step]:
    """Return the steps without their mirror, or without their crops and warps."""
    kept = [step for step in steps if mirrors or step != _FLIP]
    if moves or not any(step[0] in _MOVES for step in kept):
        return kept
    framing = ("center_crop", "pad_to_shape")
    return [*_centre(view), *(step for step in kept if step[0] not in (*_MOVES, *framing))]


def make_ops(steps: Iterable[Step], library: Any) -> list[Any]:
    """Return the ops of a backend, whose `library` has a function for each step's name."""
    return [x[0] if name == _OWN_OP else getattr(library, name)(*x) for name, *x in steps]


def augmentation(
    name: str, size: int | View, *, padding: int = 4, mean: ArrayLike = 0.0
) -> list[Any]:
    """Return a paper's augmentation. At another size than the paper's, its lengths are scaled.

    Args:
        name: "none", "pad_crop" (CIFAR), "scale_jitter" (ResNet's, with PCA colour), "fb"
            (fb.resnet.torch's), "squeezenet", "mobilenet", "lenet", "alexnet", "vgg", "googlenet",
            "inception", "senet", "efficientnet" (ConvNeXt's too), or ours for fine-tuning:
            "photos", "close_ups", "crops", "whole", "whole_flip", "warps", "masks" and
            "masks_flip". For a detector: "boxes" (resizing alone), "boxes_flip" (Faster R-CNN's),
            "ssd", "ssd_crop" (SSD-MobileNet's), or ours: "boxes_shift", "boxes_zoom" and
            "boxes_overhead".
        size: Side of the images that come out, or a `View` from `view_for`. For boxes, the
            detector's `View`.
        padding: For "pad_crop": pixels added to each side.
        mean: For "pad_crop": the mean that the model subtracts, per channel or per pixel. The model
            then sees what the papers' do: the centred image, padded with zeros.

    Returns:
        A list of ops, for `training_batches`.

    Example:
        ops = cf.data.augmentation("pad_crop", 32, padding=2)
    """
    from keras_cnnfam.data import ops  # which needs TensorFlow

    return make_ops(steps_of(name, size, padding, mean), ops)
