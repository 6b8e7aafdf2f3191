"""Following a tutorial as its reader would."""

import os
import re
import subprocess

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def follow(page, folder, programs):
    """Save each Python block under the name on its first line, and run each shell block.

    Yields each output that the page shows, with what was really printed. `programs` is the folder
    of `python` and `cnnfam`.
    """
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            (folder / text.split()[1]).write_text(text, encoding="utf-8")
        elif language == "bash":
            done = subprocess.run(
                ["bash", "-ec", text],
                cwd=folder,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            assert done.returncode == 0, done.stdout[-3000:]
            printed = done.stdout
        else:
            yield text, printed


def missing_lines(shown, printed):
    """Return the shown lines that were not printed, numbers and the device aside."""

    def words(line):
        return re.sub(r"[\d.,]+", "#", line).split()

    found = [words(line) for line in printed.splitlines()]
    lines = (line for line in shown.splitlines() if not line.startswith(("...", "Device:")))
    return [line for line in lines if words(line) not in found]
