"""Finds the command, parses its flags, and turns a user's mistake into one line."""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from absl import flags

from keras_cnnfam import __version__
from keras_cnnfam._support.errors import FAILURES, UsageError, describe_unknown
from keras_cnnfam.cli.flags import MODULE
from keras_cnnfam.cli.startup import import_users_module, start_backend, start_tensorflow
from keras_cnnfam.cli.terminal import printable

# A module for each: a docstring (its help), its `FLAGS` if any, and `run(arguments, values)`.
_NAMES = "list summary train finetune evaluate compare predict similar explain export"
_NAMES += " compress distill sweep search study"
_COMMANDS = {name: importlib.import_module(f"{__package__}.{name}") for name in _NAMES.split()}
_ALSO_ON_JAX = [_COMMANDS[name] for name in ("list", "summary", "train", "distill")]
_HELP_FLAGS = ("-h", "--help")


def main(argv: Sequence[str] | None = None) -> int:
    # On Windows, redirected output has a code page that lacks most of the world's letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _report("warning", message)
        try:
            _dispatch(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
        except BrokenPipeError:
            # As in `cnnfam list | head`. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except FAILURES as error:
            _report("error", str(error) or "Out of memory.")
            return 1
        except (UsageError, flags.Error, OSError) as error:
            _report("error", error)
            return 2
        except KeyboardInterrupt:
            _report("stopped", "Interrupted.")
            return 130
    return 0


def _dispatch(argv: list[str]) -> None:
    name, *rest = argv or ["--help"]
    if name in (*_HELP_FLAGS, "help"):
        print(_overview())
    elif name == "--version":
        print(__version__)
    elif name in _COMMANDS:
        _run(_COMMANDS[name], rest)
    else:
        raise UsageError(describe_unknown("command", name, _COMMANDS))


def _run(command: ModuleType, argv: list[str]) -> None:
    values = flags.FlagValues()
    for flag in (*getattr(command, "FLAGS", ()), MODULE):
        flag.define(flag.name, flag.default, flag.meaning, flag_values=values)
    if any(argument in _HELP_FLAGS for argument in argv):
        options = [f"  --{name:<19} {values[name].help}" for name in values]
        print("\n".join([command.__doc__ or "", *options]))
        return
    try:
        _, *arguments = values(["cnnfam", *argv])
    except flags.UnrecognizedFlagError as error:
        known = [f"--{name}" for name in (*values, "help")]
        raise UsageError(describe_unknown("flag", f"--{error.flagname}", known)) from error
    if values.module:
        (start_backend if command in _ALSO_ON_JAX else start_tensorflow)()
    for module in values.module:
        import_users_module(module)
    command.run(arguments, values)


def _overview() -> str:
    lines = [f"  {name:<10}{(c.__doc__ or '').splitlines()[0]}" for name, c in _COMMANDS.items()]
    return "\n".join(
        ["Usage: cnnfam COMMAND [--help]", "", *lines, "", "Example: cnnfam train quickstart"]
    )


def _report(kind: str, message: object) -> None:
    print(f"cnnfam: {kind}: {printable(' '.join(str(message).split()))}", file=sys.stderr)
