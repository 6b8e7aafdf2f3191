"""How a command declares its flags, and those that several commands have."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from keras_cnnfam._support.errors import UsageError
from keras_cnnfam.recipes.overrides import parse_model_argument

Values = flags.FlagValues

# A comma outside brackets.
_SEPARATOR = re.compile(r",(?![^()\[\]]*[)\]])")


class Flag(NamedTuple):
    """`usage` is the flag's name, then what its value is called in the help: "out DIR"."""

    define: Callable[..., Any]
    usage: str
    meaning: str
    default: Any = None

    @property
    def name(self) -> str:
        return self.usage.split()[0]


text, several = partial(Flag, flags.DEFINE_string), partial(Flag, flags.DEFINE_multi_string)
whole, number = partial(Flag, flags.DEFINE_integer), partial(Flag, flags.DEFINE_float)
switch, listed = partial(Flag, flags.DEFINE_bool), partial(Flag, flags.DEFINE_list)

MODULE = several(
    "module FILE", "Import your own tasks, models and layers first. Give it once for each file.", []
)
SET = several(
    "set KEY=VALUE", "Change recipe settings, as in: --set epochs=30 optimizer.lr=0.1", []
)
SHARE = text(
    "share I/N", "Do one machine's share of the work, as 2/4. All use the same --out.", "1/1"
)
SKIP = switch("skip_unreadable", "Warn of each image that cannot be read, and go on.", False)
EXCLUDE = several(
    "exclude GLOB", "Pass over such files or folders, as '*_mask.png'. Give it once for each.", []
)
GROUP = text(
    "group COLUMN|REGEX",
    "What ties photos together, such as a patient: a column, a pattern's first group in the path, "
    "or none. Default: a column of ids.",
)
POSITIVE = listed("positive A,B", "For a classifier: the classes to catch, such as defects.")
TOP = whole("top N", "For a classifier: how many labels to give. Default: 5.", 5)
THRESHOLD = number(
    "threshold SCORE", "The least score of a box, tag or positive. Default: its own."
)
PRECISION = text(
    "precision NAME",
    "float32 (the default); or the faster int8 or bfloat16, which are checked against it.",
    "float32",
)
WEIGHTS = text(
    "weights TAG", "For a model's name: which weights, or their file or folder. Default: the best."
)
DEVICES = (
    text("precision NAME", "auto (the default), float32, mixed_bfloat16 or mixed_float16.", "auto"),
    text(
        "strategy NAME",
        "mirrored, multi_worker or tpu. Default: auto, the workers in TF_CONFIG or else every GPU.",
        "auto",
    ),
    text("tpu ADDRESS", "The TPU's name or address. Default: this machine's."),
    switch("xla", "Compile the step with XLA, or with --noxla do not. Default: on accelerators."),
    whole("steps_per_call N", "Steps between returns to Python. Default: 1 on a CPU, else more."),
    number("checkpoint_minutes M", "Time between checkpoints within an epoch. Default: 10.", 10),
    number("worker_timeout SECONDS", "How long to wait for other workers. Default: 300.", 300),
    switch("tensorboard", "Also log the history for TensorBoard.", False),
)
TRAINING = (SET, SKIP, EXCLUDE, *DEVICES)


def picked(values: Values, names: str) -> dict[str, Any]:
    """Return the flags that a function takes under the same names."""
    return {name: values[name].value for name in names.split()}


def devices(values: Values) -> dict[str, Any]:
    return {flag.name: values[flag.name].value for flag in DEVICES}


def reading(values: Values) -> dict[str, Any]:
    """Return the recipe's settings that say which files to read."""
    settings = {"data.skip_unreadable": values.skip_unreadable and "true"}
    return {key: x for key, x in (settings | {"data.exclude": values.exclude}).items() if x}


def parse_share(typed: str) -> tuple[int, int]:
    index, _, count = (part.strip() for part in typed.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise UsageError(
            f"--share takes a machine's number from 1, and their count, as 2/4; got {typed!r}."
        )
    return int(index), int(count)


def names_and_overrides(arguments: list[str], values: Values) -> tuple[list[str], dict[str, str]]:
    """Part the names from the settings, since `--set a=1 b=2` leaves b=2 among the arguments."""
    loose = [each for each in arguments if "=" in each and not Path(each).exists()]
    names = [each for each in arguments if each not in loose]
    return names, parse_assignments([*values.set, *loose])


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    overrides = {}
    for typed in assignments:
        key, equals, value = typed.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as optimizer.lr=0.05; got {typed!r}.")
        overrides[key.strip()] = value
    return overrides


def parse_lists(flag: str, texts: Iterable[str]) -> dict[str, list[Any]]:
    lists: dict[str, list[Any]] = {}
    for typed in texts:
        key, _, listed = (part.strip() for part in typed.partition("="))
        items = [item for item in _SEPARATOR.split(listed) if item.strip()]
        if not (key and items):
            raise UsageError(f"{flag} takes KEY=A,B,C, such as alpha=0.5,1; got {typed!r}.")
        lists.setdefault(key, []).extend(map(parse_model_argument, items))
    return lists
