"""The parts of the manual that come from the code."""

from pathlib import Path

from manual.api import PACKAGES, api_page, settings_page
from manual.commands import commands_page
from manual.diagrams import BLOCKS, dot_source
from manual.model_tables import with_current_tables
from manual.reproduced_runs import with_reproduced_table

DOCS = Path(__file__).parents[2] / "docs"
_NOTICE = "<!-- Written by tools/update_docs.py. Edit the code's docstrings instead. -->\n\n"


def generated_pages() -> dict[Path, str]:
    """Return what each page that is wholly or partly generated should hold."""
    reference = {name: api_page(name) for name in PACKAGES}
    reference |= {"settings": settings_page(), "commands": commands_page()}
    texts = {DOCS / f"reference/{name}.md": _NOTICE + text for name, text in reference.items()}
    for page in (DOCS / "models").glob("*.md"):
        texts[page] = with_current_tables(page.read_text(encoding="utf-8"))
    page = DOCS / "benchmarks.md"
    return texts | {page: with_reproduced_table(page.read_text(encoding="utf-8"))}


def generated_diagrams() -> dict[Path, str]:
    """Return what each block's Graphviz file should hold."""
    return {DOCS / f"pictures/blocks/{name}.dot": dot_source(name) for name in BLOCKS}
