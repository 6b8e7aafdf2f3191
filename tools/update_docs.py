"""Write the parts of the manual that come from the code. The tests check that they are current.

python tools/update_docs.py

It needs the `docs` extra, and Graphviz's `dot` for the diagrams.
"""

import subprocess

from manual import DOCS, generated_diagrams, generated_pages
from manual.reproduced_runs import plot_reproduced
from manual.tradeoffs import plot_tradeoffs


def main() -> None:
    for path, text in (generated_pages() | generated_diagrams()).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if path.suffix == ".dot":
            subprocess.run(["dot", "-Tsvg", path, "-o", path.with_suffix(".svg")], check=True)
    plot_tradeoffs().savefig(DOCS / "pictures/which_model.png", dpi=110)
    plot_reproduced().savefig(DOCS / "pictures/reproduced.png", dpi=110)


if __name__ == "__main__":
    main()
