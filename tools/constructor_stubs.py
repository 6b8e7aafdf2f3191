"""Print keras_cnnfam/applications/__init__.pyi, where editors find each constructor's arguments.

python tools/constructor_stubs.py > stub && mv stub keras_cnnfam/applications/__init__.pyi
"""

import inspect
import re
from typing import Any

from keras_cnnfam import applications

_START = """\
# Written by tools/constructor_stubs.py. Do not edit.
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

from keras import KerasTensor, Model
from numpy.typing import ArrayLike
"""


def _parameter(parameter: inspect.Parameter) -> str:
    hint = inspect.formatannotation(parameter.annotation)
    hint = "ArrayLike | None" if parameter.name in ("mean", "std") else hint
    hint = re.sub(r"(?:\w+\.)+(?=\w)", "", hint)
    return f"{parameter.name}: {hint} = {parameter.default!r}"


def _function(name: str, constructor: Any) -> str:
    parameters = inspect.signature(constructor).parameters.values()
    listed = [_parameter(each) for each in parameters]
    listed.insert(sum(each.kind is not each.KEYWORD_ONLY for each in parameters), "*")
    summary = constructor.__doc__.splitlines()[0]
    return f'def {name}({", ".join(listed)}) -> Model:\n    """{summary} See `help({name})`."""'


def main() -> None:
    public = {name: getattr(applications, name) for name in vars(applications)["__all__"]}
    modules = {name: each for name, each in public.items() if inspect.ismodule(each)}
    print(_START)
    for name, module in modules.items():
        print(f"from . import {module.__name__.rpartition('.')[2]} as {name}")
    print(f"\n__all__ = {list(public)}")
    for name in sorted(public.keys() - modules.keys()):
        print(_function(name, public[name]))


if __name__ == "__main__":
    main()
