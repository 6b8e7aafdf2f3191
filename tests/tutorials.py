"""Following a tutorial as its reader would."""

import difflib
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
    """Return the shown lines that no printed one is like. Numbers, and a close call, may differ."""

    def masked(text):
        return [" ".join(re.sub(r"-?[\d.,]+", "#", line).split()) for line in text.splitlines()]

    found, lines = masked(printed), masked(shown.replace("...\n", ""))
    # Two answers of about the same score may come in either order.
    words = [set(line.replace("]#", "]").split()) for line in found]
    lines = [line for line in lines if set(line.replace("]#", "]").split()) not in words]
    return [line for line in lines if not difflib.get_close_matches(line, found, cutoff=0.75)]
