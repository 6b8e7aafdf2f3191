"""Cards that earlier releases wrote, rewritten as this release would write them."""

from collections.abc import Mapping
from typing import Any

from keras_cnnfam.formats.learnt import Learnt, Role, Seen, encoded, merged, shortened


def migrated(card: Any) -> Any:
    """Return a card's JSON in the newest version. Anything else is left for the check to refuse."""
    version = card.get("format_version") if isinstance(card, dict) else None
    if type(version) is not int or version not in (1, 2):
        return card
    # Version 1 has no task, but only a student of embeddings was left without class names.
    if version == 1 and card.get("recipe") == "distill" and not card.get("class_names"):
        card = card | {"task": "embedding", "outputs": "embedding"}
    if card.get("cross_validated"):
        card = card | {"learnt": [{"role": "trained", "whole": card["cross_validated"]}]}
    return card | {"format_version": 3}


def with_listed_images(learnt: Learnt, listed: Mapping[str, Any]) -> Learnt:
    """Add what a run's `images.json` lists, for a card from before it noted images itself."""

    def seen(role: Role, key: str) -> Seen:
        hashes = (bytes.fromhex(file["digest"]) for file in listed.get(key) or ())
        return Seen(role, contents=encoded(shortened(hashes)))

    is_all_learnt = any(each.whole for each in learnt)
    held_out = seen("trained" if is_all_learnt else "chose", "validation")
    return merged(learnt, [seen("trained", "train"), held_out])
