"""Model constructors, called like those of `keras.applications`.

Editors read their arguments from __init__.pyi, which tools/constructor_stubs.py writes.
"""

import importlib

_FAMILIES = "alexnet allcnn densenet googlenet inception lenet mobilenet nasnet resnet resnet_v2"
_FAMILIES += " resnext senet squeezenet vgg inception_v2 detection"
# The names that keras.applications gives some of these modules.
_ALIASES = {"inception_v3": "inception", "inception_resnet_v2": "inception", "resnet50": "resnet"}
_ALIASES |= {"vgg16": "vgg", "vgg19": "vgg"}

_public = {name: importlib.import_module(f"{__name__}.{name}") for name in _FAMILIES.split()}
for _family in list(_public.values()):
    _public |= {name: x for name, x in vars(_family).items() if hasattr(x, "__signature__")}
_public |= {alias: _public[name] for alias, name in _ALIASES.items()}
globals().update(_public)
__all__ = sorted(_public)
