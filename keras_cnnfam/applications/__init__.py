"""Model constructors, called like those of `keras.applications`.

Editors read their arguments from __init__.pyi, which tools/constructor_stubs.py writes.
"""

import importlib

_MODULES = """
    alexnet allcnn convnext densenet detection efficientnet efficientnet_v2 googlenet imagenet_utils
    inception inception_resnet_v2 inception_v2 inception_v3 lenet mobilenet mobilenet_v2
    mobilenet_v3 mobilenet_v4 nasnet resnet resnet50 resnet_v2 resnext segmenters senet squeezenet
    vgg vgg16 vgg19 wide_resnet xception
"""

_public = {name: importlib.import_module(f"{__name__}.{name}") for name in _MODULES.split()}
for _family in list(_public.values()):
    _public |= {name: x for name, x in vars(_family).items() if hasattr(x, "__signature__")}
globals().update(_public)
__all__ = sorted(_public)
