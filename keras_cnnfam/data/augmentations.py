"""Each paper's augmentation, composed from the named ops."""

import numpy as np
from numpy.typing import ArrayLike

from keras_cnnfam._support.errors import require_int
from keras_cnnfam.data import ops
from keras_cnnfam.data.framings import view_for
from keras_cnnfam.formats.card import View


def augmentation(name: str, size: int, *, padding: int = 4, mean: ArrayLike = 0.0) -> list[ops.Op]:
    """The ops of a paper's augmentation. At another size than the paper's, its scales follow.

    Args:
        name: "none", "pad_crop" (CIFAR), "scale_jitter" (ResNet's, with PCA colour), "fb"
            (fb.resnet.torch's), "squeezenet", "mobilenet", "lenet", "alexnet", "vgg",
            "googlenet", "inception", "senet", or ours for fine-tuning: "photos" and "close_ups".
        size: Side of the images that come out.
        padding: For "pad_crop": pixels added to each side.
        mean: For "pad_crop": the mean that the model subtracts, per channel or per pixel. The
            model then sees what the papers' do: the centred image, padded with zeros.
    """
    view = view_for(name, size)
    require_int("padding", padding, minimum=0)
    match name:
        case "pad_crop":
            centred = [ops.shift(-np.asarray(mean)), ops.pad_crop(size, padding), ops.flip()]
            return [ops.center_crop(view), *centred, ops.shift(mean)]
        case "scale_jitter" | "vgg":
            largest = 512 if name == "vgg" else 480
            jitter = ops.scale_jitter(view.resize, round(size * largest / 224))
            return [jitter, ops.random_crop(size), ops.flip(), ops.pca_color()]
        case "fb":
            return [ops.area_crop(size), ops.color_jitter(), ops.pca_color(), ops.flip()]
        case "squeezenet":
            return [ops.squash(view.resize), ops.random_crop(size)]
        case "mobilenet":
            return [ops.area_crop(size, 0.25, "bilinear"), ops.flip(), ops.brightness_saturation()]
        case "alexnet":
            square = ops.center_crop(View(view.resize))
            return [square, ops.random_crop(size), ops.flip(), ops.pca_color()]
        case "googlenet":
            return [ops.area_crop(size, 0.08, "bilinear"), ops.flip(), ops.color_jitter()]
        case "inception":
            colours = [ops.brightness_saturation(), ops.hue_contrast()]
            return [ops.area_crop(size, 0.05, "bilinear"), ops.flip(), *colours]
        case "senet":
            crop = ops.area_crop(size, 0.08, "bilinear")
            return [crop, ops.flip(), ops.rotate(), ops.pixel_jitter()]
        case "photos" | "close_ups":
            return [ops.area_crop(size, 0.4 if name == "photos" else 0.12, "bilinear"), ops.flip()]
    return [ops.center_crop(view)]
