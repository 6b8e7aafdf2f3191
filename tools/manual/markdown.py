"""Pieces of Markdown."""

from collections.abc import Iterable, Sequence


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return " ".join(str(value).split()).replace("|", "\\|")

    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def code(text: str, language: str = "python") -> str:
    return f"```{language}\n{text.strip()}\n```"


def paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))
