"""Users' text on a terminal."""


def printable(text: str) -> str:
    """A file's or class's name may hold line breaks, terminal codes, or bytes that are not text."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
