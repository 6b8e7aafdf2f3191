"""Flags that several commands have."""

from collections.abc import Iterable

from absl import flags

from keras_cnnfam.errors import UsageError


def define_set(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string("set", [], "Change a recipe value; may repeat.", flag_values=values)


def define_skip_unreadable(values: flags.FlagValues) -> None:
    meaning = "Warn of image files that cannot be read, rather than stop."
    flags.DEFINE_bool("skip_unreadable", False, meaning, flag_values=values)


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    overrides = {}
    for text in assignments:
        key, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as optimizer.lr=0.05; got {text!r}.")
        overrides[key.strip()] = value
    return overrides
