"""Flags that several commands have."""

from collections.abc import Iterable
from pathlib import Path

from absl import flags

from keras_cnnfam._support.errors import UsageError


def define_set(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string("set", [], "Change a recipe value; may repeat.", flag_values=values)


def define_skip_unreadable(values: flags.FlagValues) -> None:
    meaning = "Warn of image files that cannot be read, rather than stop."
    flags.DEFINE_bool("skip_unreadable", False, meaning, flag_values=values)


def define_precision(values: flags.FlagValues) -> None:
    meaning = "auto, float32, mixed_bfloat16 or mixed_float16."
    flags.DEFINE_string("precision", "auto", meaning, flag_values=values)


def define_share(values: flags.FlagValues) -> None:
    meaning = "This machine's share of the points, as 2/4. All use the same --out."
    flags.DEFINE_string("share", "1/1", meaning, flag_values=values)


def parse_share(text: str) -> tuple[int, int]:
    index, _, count = (part.strip() for part in text.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise UsageError(
            f"--share takes a machine's number from 1, and their count, as 2/4; got {text!r}."
        )
    return int(index), int(count)


def names_and_overrides(
    arguments: list[str], values: flags.FlagValues
) -> tuple[list[str], dict[str, str]]:
    """`--set a=1 b=2` leaves b=2 among the arguments."""
    loose = [each for each in arguments if "=" in each and not Path(each).exists()]
    names = [each for each in arguments if each not in loose]
    return names, parse_assignments([*values.set, *loose])


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    overrides = {}
    for text in assignments:
        key, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as optimizer.lr=0.05; got {text!r}.")
        overrides[key.strip()] = value
    return overrides
