"""Puts a family's `Network` between an input and a classifier."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import KerasTensor, layers
from numpy.typing import ArrayLike

from keras_cnnfam._support.buffers import reusing_buffers
from keras_cnnfam._support.errors import UsageError, require_bool, require_choice, require_int
from keras_cnnfam._support.files import PathLike
from keras_cnnfam.applications.inputs import full_precision, normalization, resolve_shape
from keras_cnnfam.applications.network import Network
from keras_cnnfam.formats.card import Card, View, attach_card
from keras_cnnfam.formats.round_trips import equip
from keras_cnnfam.formats.weight_file import WeightFile
from keras_cnnfam.graph.dilating import dilated
from keras_cnnfam.graph.wiring import name_prefix, own_layers
from keras_cnnfam.layers.parts import Parts, read_activation
from keras_cnnfam.task_names import TASK_FOR

_POOLINGS = {"avg": layers.GlobalAveragePooling2D, "max": layers.GlobalMaxPooling2D}
_MEANINGS = {
    keras.activations.softmax: "probabilities",
    keras.activations.sigmoid: "probabilities",
    keras.activations.linear: "logits",
}


@reusing_buffers()
def assemble(
    network: Network,
    include_top: bool = True,
    weights: PathLike | None = None,
    input_tensor: KerasTensor | None = None,
    input_shape: Sequence[int | None] | None = None,
    pooling: str | None = None,
    classes: int = 1000,
    classifier_activation: str | Callable[..., Any] | None = "softmax",
    name: str | None = None,
    *,
    include_preprocessing: bool = True,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    output_stride: int | None = None,
) -> keras.Model:
    """Put an input, normalisation and a head around a network's body.

    Args:
        include_top: End with the classifier.
        weights: None for the paper's initialisation; "imagenet" for the best pretrained weights, or
            a tag or name from `list_weights`; or a `.keras` or `.weights.h5` file.
        input_tensor: A Keras tensor to build on.
        input_shape: (height, width, channels). Height and width may be None.
        pooling: Without the top: None, "avg" or "max".
        classes: Outputs of the classifier.
        classifier_activation: None gives logits.
        name: The model's name. With `input_tensor` it also prefixes the layers' names, so that
            several copies can share one graph.
        include_preprocessing: Keep the normalisation layer in the graph.
        mean: Replaces the paper's mean: a number, one per channel, or a whole image.
        std: Replaces the paper's standard deviation, in the same forms.
        output_stride: 4, 8, 16 or 32: the most pixels between neighbours in a feature map. Later
            strides become dilation, so the same weights give finer maps.

    Returns:
        A Keras model. It takes channels-last pixels in 0..255, uint8 or float, and normalises them
        itself.
    """
    require_bool("include_top", include_top)
    require_bool("include_preprocessing", include_preprocessing)
    require_choice("pooling", pooling, (None, *_POOLINGS))
    if include_top:
        require_int("classes", classes)
        _check_activation(classifier_activation, classes)
    elif network.aux_heads:
        raise UsageError("aux_heads=True needs include_top=True.")
    require_choice("output_stride", output_stride, (None, 4, 8, 16, 32))
    if output_stride and include_top and network.top_needs_size():
        raise UsageError(f"The top of {network.name} fixes its stride. Set include_top=False.")
    shape = resolve_shape(network, include_top, input_tensor, input_shape)
    weight_file = None if weights is None else WeightFile(weights)

    parts = network.parts(name_prefix(name, input_tensor))
    x = keras.Input(shape) if input_tensor is None else input_tensor
    sources = keras.utils.get_source_inputs(x)
    if include_preprocessing:
        if weight_file and mean is None and std is None:
            mean, std = weight_file.statistics()
        layer = normalization(network.input, shape, mean, std, parts)
        is_fed = not any(x is each for each in keras.tree.flatten(sources))
        if is_fed and layer.name in (each.name for each in keras.Model(sources, x).layers):
            layer.name += "_of_backbone"  # Keras gives the user's own such layer the same name
        x = layer(x)
    elif mean is not None or std is not None:
        raise UsageError("mean and std have no effect with include_preprocessing=False.")
    if output_stride:
        images = keras.Input(shape)
        x = dilated(keras.Model(images, _body(network, images, parts)), x, output_stride)
    else:
        x = _body(network, x, parts)
    if include_top:
        heads = [(parts, network.head(x, classes, parts))]
        for number, tap in enumerate(parts.taps if network.aux_heads else [], 1):
            own = network.parts(f"{parts.prefix}aux{number}_")
            heads.append((own, network.auxiliary_head(tap, classes, own)))
        options = {"activation": classifier_activation, "dtype": full_precision()}
        outputs = [own.make(layers.Activation, "predictions", **options)(y) for own, y in heads]
    else:
        x = parts.spatial(_POOLINGS[pooling], f"{pooling}_pool")(x) if pooling else x
        outputs = [network.finish(x, parts)]

    model = network.model_class()(
        _lone_or_list(keras.tree.flatten(sources)),
        _lone_or_list(outputs),
        name=name or _unique_name(network.name),
    )
    # The paper's crop is not ours to claim for whatever the model will be trained on.
    view = View.whole(shape[0] or network.input.view.size, shape[1] or network.input.view.size)
    card = Card(view, outputs="features")
    if include_top:
        meaning = _MEANINGS.get(keras.activations.get(classifier_activation))
        weighing = (network.aux_weight,) * (len(outputs) - 1)
        # With another activation, it may yet be trained for numbers or tags.
        is_softmax = keras.activations.get(classifier_activation) is keras.activations.softmax
        task = TASK_FOR["classes"] if is_softmax else None
        card = Card(view, auxiliary_weights=weighing, task=task, outputs=meaning)
    attach_card(model, card)
    equip(model)
    if weight_file:
        weight_file.load_into(model, own_layers(model, name, input_tensor))
    return model


def _body(network: Network, images: KerasTensor, parts: Parts) -> KerasTensor:
    if network.border_kernel is not None:
        parts.first_conv_fixes.append((images, network.border_kernel))
    return network.body(images, parts)


def _lone_or_list(tensors: list[KerasTensor]) -> KerasTensor | list[KerasTensor]:
    return tensors[0] if len(tensors) == 1 else tensors


def _unique_name(name: str) -> str:
    # Two models of one name cannot be layers of a third.
    copies = keras.backend.get_uid(f"keras_cnnfam/{name}") - 1
    return f"{name}_{copies}" if copies else name


def _check_activation(activation: Any, classes: int) -> None:
    function = keras.activations.get(read_activation(activation))
    if classes == 1 and function is keras.activations.softmax:
        raise UsageError(
            "A softmax over one class is always 1. Use classes=2, or "
            "classifier_activation='sigmoid'."
        )
