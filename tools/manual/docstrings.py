"""The public names, and their docstrings in parts."""

import importlib
import inspect
from typing import Any, NamedTuple

import griffe


class Doc(NamedTuple):
    text: str
    arguments: dict[str, str]
    attributes: dict[str, str]
    returns: str
    raises: dict[str, str]
    example: str


def public_names(package: str) -> dict[str, Any]:
    """Return the functions and classes of a package such as "cf.data", by their full names."""
    module = importlib.import_module(package.replace("cf", "keras_cnnfam", 1))
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=_in_order)}
    return {f"{package}.{name}": x for name, x in values.items() if not inspect.ismodule(x)}


def _in_order(name: str) -> tuple[bool, str]:
    """Functions come before classes, and ResNet50 before ResNet101."""
    digits = "".join(filter(str.isdigit, name))
    return name[0].isupper(), name.replace(digits, digits.zfill(4)) if digits else name


def read(subject: Any) -> Doc:
    options: dict[str, Any] = {"returns_multiple_items": False, "returns_named_value": False}
    docstring = griffe.Docstring(inspect.getdoc(subject) or "")
    parts: dict[str, Any] = {}
    for section in docstring.parse("google", warnings=False, **options):
        parts.setdefault(section.kind.value, section.value)
    results = parts.get("returns") or parts.get("yields") or []
    return Doc(
        parts.get("text", ""),
        {each.name: each.description for each in parts.get("parameters", [])},
        {each.name: each.description for each in parts.get("attributes", [])},
        "".join(each.description for each in results),
        {str(each.annotation): each.description for each in parts.get("raises", [])},
        parts["admonition"].description if "admonition" in parts else "",
    )
