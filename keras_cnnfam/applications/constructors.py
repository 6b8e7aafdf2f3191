"""Turns a family's description into a constructor with the arguments of `keras.applications`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras

from keras_cnnfam._support.errors import UnknownArgumentError, describe_unknown
from keras_cnnfam.applications.assembler import assemble
from keras_cnnfam.applications.docstrings import joined_docstring
from keras_cnnfam.applications.network import Network
from keras_cnnfam.formats.weight_file import is_keras_file
from keras_cnnfam.zoo.pretrained import build_pretrained
from keras_cnnfam.zoo.shipped_weights import build_shipped, is_shipped

Constructor = Callable[..., keras.Model]


def application(
    classes: int = 1000, options: type | None = None, leading: str = ""
) -> Callable[[Callable[..., Network]], Constructor]:
    """Decorate a family's `Network`, or a function of its own keyword arguments that returns one.

    If it takes `**` arguments, they are the fields of the dataclass `options`. `leading` lists
    the first positional arguments, where keras.applications has them in an order of their own.
    """

    def decorate(describe: Callable[..., Network]) -> Constructor:
        described: list[Callable[..., Any]] = [describe, options] if options else [describe]
        own = {
            name: parameter.replace(kind=parameter.KEYWORD_ONLY)
            for each in described
            for name, parameter in inspect.signature(each).parameters.items()
            if parameter.kind is not parameter.VAR_KEYWORD
        }
        _, *shared = inspect.signature(assemble).parameters.values()
        shared = [p.replace(default=classes) if p.name == "classes" else p for p in shared]
        signature = _ordered([*shared, *own.values()], leading.split())

        def build(**arguments: Any) -> keras.Model:
            network = describe(**{key: arguments.pop(key) for key in own if key in arguments})
            network.border_kernel = arguments.pop("border_kernel", None)
            arguments.setdefault("classes", classes)
            return assemble(network, **arguments)

        @functools.wraps(describe, updated=())
        def construct(*args: Any, **kwargs: Any) -> keras.Model:
            if unknown := kwargs.keys() - signature.parameters.keys():
                kind = f"{construct.__name__} argument"
                raise UnknownArgumentError(
                    describe_unknown(kind, min(unknown), signature.parameters)
                )
            arguments = signature.bind(*args, **kwargs).arguments
            if arguments.get("weights") is None or is_keras_file(arguments["weights"]):
                return build(**arguments)
            defaults = {name: each.default for name, each in own.items()}
            load = build_shipped if is_shipped(arguments["weights"]) else build_pretrained
            return load(construct.__name__, build, defaults, arguments)

        construct.__signature__ = signature  # type: ignore[attr-defined]
        example = f"model = cf.applications.{construct.__name__}(classes=5)"
        construct.__doc__ = joined_docstring(describe, [assemble, *described], example)
        return construct

    return decorate


def _ordered(parameters: list[inspect.Parameter], leading: list[str]) -> inspect.Signature:
    by_name = {each.name: each for each in parameters}
    first = [by_name.pop(x).replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD) for x in leading]
    return inspect.Signature([*first, *by_name.values()], return_annotation=keras.Model)


def named(name: str, constructor: Constructor) -> Constructor:
    """Give a constructor that was made in a function the name that it is published under."""
    constructor.__doc__ = str(constructor.__doc__).replace(f".{constructor.__name__}(", f".{name}(")
    constructor.__name__ = constructor.__qualname__ = name
    return constructor
