"""The reference page of the command line."""

from collections.abc import Iterable, Iterator

from keras_cnnfam.cli.commands import COMMANDS, flags_of, overview
from keras_cnnfam.cli.flags import DEVICES, Flag
from manual.markdown import code, paragraphs, table

_ABOUT = """\
A mistake of yours is one line on stderr, and exit status 2. A run or an export that fails has
status 1. `cnnfam COMMAND --help` prints what is below."""


def commands_page() -> str:
    parts = ["# Commands", code(overview(), "text"), _ABOUT]
    parts += [part for name in COMMANDS for part in _command(name)]
    about_devices = "[Devices](../guides/devices.md) says what the defaults choose."
    return paragraphs([*parts, "## Device flags", about_devices, _table(DEVICES)]) + "\n"


def _command(name: str) -> Iterator[str]:
    summary, usage, *rest = str(COMMANDS[name].__doc__).strip().split("\n\n")
    flags = flags_of(COMMANDS[name])
    yield from (f"## `cnnfam {name}`", summary, code(usage, "text"))
    yield from (code(text, "text") if "\n  " in text else text for text in rest)
    yield _table(flag for flag in flags if flag not in DEVICES)
    if DEVICES[0] in flags:
        yield "It also takes the [device flags](#device-flags)."


def _table(flags: Iterable[Flag]) -> str:
    return table(("Flag", "Meaning"), ((f"`--{flag.usage}`", flag.meaning) for flag in flags))
