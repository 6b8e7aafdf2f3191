"""The reference pages of the Python API and of the recipe settings."""

import dataclasses
import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import keras_cnnfam as cf
from keras_cnnfam.applications.assembler import assemble
from manual.docstrings import Doc, public_names, read
from manual.markdown import code, paragraphs, table

# By the name of their page.
PACKAGES = {
    "functions": "cf",
    "applications": "cf.applications",
    "layers": "cf.layers",
    "data": "cf.data",
    "ops": "cf.data.ops",
    "tasks": "cf.tasks",
    "training": "cf.training",
    "studies": "cf.studies",
}
_METHODS = {
    "cf.Card": "of",
    "cf.Predictor": "__call__ map",
    "cf.tasks.Evaluator": "add result",
    "cf.tasks.HeadFit": "add solve",
    "cf.tasks.Plan": "choose choose_all is_given replace_given",
    "cf.tasks.Task": "head losses load_data metrics answers evaluator build_model examples "
    "order prepare_batch forward adjust_gradients plan head_solver start record view test_pass "
    "frozen_outputs complete_card adopt match imitation presenter",
    "cf.training.Backup": "restore",
    "cf.training.TrainStep": "feed __call__",
}
_ABOUT_EXAMPLES = (
    "The examples follow `import keras`, `import numpy as np` and `import keras_cnnfam as cf`. "
    "In them, `run` is a finished [run folder](../glossary.md), and `photos` has a folder of "
    "images for each class."
)
_SETTINGS = """\
# Recipe settings

A [recipe](../guides/recipes.md) is a whole training run as plain values. Change one by its key:
`cnnfam train quickstart --set optimizer.lr=0.1`, or `cf.get_recipe(name, {"optimizer.lr": 0.1})`.
The defaults below are for a recipe that you make from nothing. `cnnfam train NAME --show` prints
the values that one of ours has."""


def api_page(name: str) -> str:
    package = PACKAGES[name]
    names = {key: x for key, x in public_names(package).items() if x is not cf.Recipe}
    if name == "applications":
        entries = _constructors(names)
    else:
        entries = (part for key, x in names.items() for part in _entry(key, x, read(x)))
    return paragraphs([f"# `{package}`", _ABOUT_EXAMPLES, *entries]) + "\n"


def settings_page() -> str:
    classes = public_names("cf.recipes")
    prefixes = {field.type: f"{field.name}." for field in dataclasses.fields(cf.Recipe)}
    parts = [_SETTINGS]
    for name, kind in {"cf.Recipe": cf.Recipe, **classes}.items():
        doc = read(kind)
        settings = _arguments(kind, doc.arguments, "Key", prefixes.get(kind, ""))
        parts += [f"## `{name}`", doc.text, settings, code(doc.example)]
    return paragraphs(parts) + "\n"


def _entry(name: str, subject: Any, doc: Doc) -> Iterator[str]:
    yield from (f"## `{name}`", doc.text)
    if doc.arguments:
        yield code(_call(name, subject), "py")
        yield _arguments(subject, doc.arguments)
    if doc.attributes:
        yield table(("Attribute", "Meaning"), ((f"`{k}`", x) for k, x in doc.attributes.items()))
    if methods := {key: getattr(subject, key) for key in _METHODS.get(name, "").split()}:
        rows = ((f"`{_call(key, x)}`", read(x).text) for key, x in methods.items())
        yield table(("Method", "Meaning"), rows)
    if doc.returns:
        yield f"**Returns:** {doc.returns}"
    yield from (f"**Raises `{error}`:** {cause}" for error, cause in doc.raises.items())
    yield code(doc.example)


def _constructors(names: Mapping[str, Any]) -> Iterator[str]:
    """Describe the constructors, with the arguments that all classifiers take given once."""
    shared, first = read(assemble), names["cf.applications.ResNet50"]
    yield "## Arguments of every classifier"
    yield "Each takes these, and then its own by keyword. Networks for boxes and masks differ."
    yield _arguments(first, shared.arguments)
    yield f"**Returns:** {shared.returns}"
    for name, constructor in names.items():
        doc = read(constructor)
        if doc.returns == shared.returns:
            own = {key: x for key, x in doc.arguments.items() if key not in shared.arguments}
            classes = inspect.signature(constructor).parameters["classes"].default
            yield from (f"## `{name}`", doc.text)
            yield (
                "It takes the [shared arguments](#arguments-of-every-classifier), with "
                f"`classes={classes}` by default, and returns a Keras model."
            )
            yield from (_arguments(constructor, own), code(doc.example))
        else:
            yield from _entry(name, constructor, doc)


def _call(name: str, subject: Any) -> str:
    """Return how a function is called, with its optional arguments left to the table."""
    given = [x for x in inspect.signature(subject).parameters.values() if x.name != "self"]
    needed = [x.name for x in given if x.default is x.empty and x.kind < x.VAR_POSITIONAL]
    needed += [f"{x.name}=..." for x in given if x.default is x.empty and x.kind == x.KEYWORD_ONLY]
    return f"{name}({', '.join(needed + ['...'] * (len(needed) < len(given)))})"


def _arguments(
    subject: Any, meanings: Mapping[str, str], title: str = "Argument", prefix: str = ""
) -> str:
    parameters = inspect.signature(subject).parameters

    def default(name: str) -> str:
        value = getattr(parameters.get(name), "default", inspect.Parameter.empty)
        text = repr(value).replace("'", '"')
        is_plain = value is not inspect.Parameter.empty and "<" not in text and len(text) < 50
        return f"`{text}`" if is_plain else ""

    rows: Iterable[Any] = ((f"`{prefix}{key}`", default(key), x) for key, x in meanings.items())
    return table((title, "Default", "Meaning"), rows) if meanings else ""
