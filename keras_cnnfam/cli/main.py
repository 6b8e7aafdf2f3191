"""Finds the command, parses its flags, and turns a user's mistake into one line."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from absl import flags

from keras_cnnfam import __version__
from keras_cnnfam._support.errors import FAILURES, UsageError, describe_unknown
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli.commands import COMMANDS, flags_of, help_of, overview
from keras_cnnfam.cli.startup import import_users_module, start_backend, start_tensorflow
from keras_cnnfam.data.exclusion import excluding

_ALSO_ON_JAX = [COMMANDS[name] for name in ("list", "summary", "train", "distill")]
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
    if name == "help" and rest:
        _dispatch([rest[0], "--help"])
    elif name in (*_HELP_FLAGS, "help"):
        print(overview())
    elif name == "--version":
        print(__version__)
    elif name in COMMANDS:
        _run(COMMANDS[name], rest)
    else:
        raise UsageError(describe_unknown("command", name, COMMANDS))


def _run(command: ModuleType, argv: list[str]) -> None:
    if any(argument in _HELP_FLAGS for argument in argv):
        print(help_of(command))
        return
    values = flags.FlagValues()
    for flag in flags_of(command):
        flag.define(flag.name, flag.default, flag.meaning, flag_values=values)
    try:
        _, *arguments = values(["cnnfam", *argv])
    except flags.UnrecognizedFlagError as error:
        known = [f"--{name}" for name in (*values, "help")]
        raise UsageError(describe_unknown("flag", f"--{error.flagname}", known)) from error
    if values.module:
        (start_backend if command in _ALSO_ON_JAX else start_tensorflow)()
    for module in values.module:
        import_users_module(module)
    with excluding(values.exclude if "exclude" in values else ()):
        command.run(arguments, values)


def _report(kind: str, message: object) -> None:
    print(f"cnnfam: {kind}: {printable(' '.join(str(message).split()))}", file=sys.stderr)
