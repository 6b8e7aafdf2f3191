"""Users' text on a terminal."""


def printable(text: str) -> str:
    """Escape the line breaks, terminal codes and bad bytes that a file's name may hold."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
