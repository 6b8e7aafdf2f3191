"""Cards that earlier releases wrote, rewritten as this release would write them."""

from typing import Any


def migrated(card: Any) -> Any:
    """Return a card's JSON in the newest version. Anything else is left for the check to refuse."""
    version = card.get("format_version") if isinstance(card, dict) else None
    if type(version) is not int or version != 1:
        return card
    # Version 1 has no task, but only a student of embeddings was left without class names.
    if card.get("recipe") == "distill" and not card.get("class_names"):
        card = card | {"task": "embedding", "outputs": "embedding"}
    return card | {"format_version": 2}
