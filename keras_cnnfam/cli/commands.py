"""The commands, and their help.

Each is a module with a docstring (its help), its `FLAGS` if any, and `run(arguments, values)`.
"""

import importlib
import textwrap
from collections.abc import Iterable
from types import ModuleType

from keras_cnnfam.cli.flags import DEVICES, MODULE, Flag

_GROUPS = {
    "Look around": "list summary",
    "Train": "finetune train",
    "Use a model": "predict serve similar evaluate compare explain export",
    "Experiment": "compress distill sweep search study",
}
COMMANDS = {
    name: importlib.import_module(f"{__package__}.{name}")
    for name in " ".join(_GROUPS.values()).split()
}
_WIDTH, _INDENT = 100, 28


def flags_of(command: ModuleType) -> tuple[Flag, ...]:
    return (*getattr(command, "FLAGS", ()), MODULE)


def overview() -> str:
    sections = ["Usage: cnnfam COMMAND [--help]"]
    for title, names in _GROUPS.items():
        rows = [f"  {x:<10}{str(COMMANDS[x].__doc__).splitlines()[0]}" for x in names.split()]
        sections.append("\n".join([f"{title}:", *rows]))
    return "\n\n".join([*sections, "Example: cnnfam train quickstart"])


def help_of(command: ModuleType) -> str:
    own = [flag for flag in flags_of(command) if flag not in DEVICES]
    devices = [flag for flag in flags_of(command) if flag in DEVICES]
    sections = [str(command.__doc__).strip(), _section("Flags", own)]
    return "\n\n".join(sections + [_section("Devices", devices)] * bool(devices))


def _section(title: str, flags: Iterable[Flag]) -> str:
    rows = [
        textwrap.fill(
            flag.meaning,
            _WIDTH,
            initial_indent=f"  --{flag.usage}".ljust(_INDENT),
            subsequent_indent=" " * _INDENT,
            break_on_hyphens=False,
        )
        for flag in flags
    ]
    return "\n".join([f"{title}:", *rows])
