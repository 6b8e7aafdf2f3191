"""What several tasks print of `evaluate`'s figures."""

from typing import Any

from keras_cnnfam._support.tables import format_table, printable
from keras_cnnfam.tasks.scoring import Score

SHARES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}

_MOST_ROWS = 20


def describe_images(figures: dict[str, Any]) -> str:
    return printable(f"{figures['images']:,} images: {figures['data']}, {figures['protocol']}")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def table(headers: list[str], rows: list[list[str]]) -> str:
    """Return a table of names and then numbers, with a blank line after it."""
    return format_table(headers, rows, range(1, len(headers))) + "\n"


def table_of_shares(
    rows: list[Any], name: str, count: str, shares: dict[str, str], merit: str
) -> str:
    """Return a table of the rows that have a `count`; or of many, those with the least `merit`."""
    title, present = name.capitalize(), [row for row in rows if row[count]]
    if len(present) > _MOST_ROWS:
        title = "Weakest classes" if name == "class" else f"Weakest {name}s"
        present = sorted(present, key=lambda row: row[merit])[:_MOST_ROWS]
    cells = [
        [printable(row[name]), str(row[count]), *(percent(row[key]) for key in shares)]
        for row in present
    ]
    return table([title, count.capitalize(), *shares.values()], cells)


def describe_certainty(figures: dict[str, Any], score: Score, images: int) -> list[str]:
    """Return the lines that say how sure a score is, and how many images were kept out of it."""
    lines, interval = [], figures.get("interval")
    if interval:
        low, high = (score.format(interval[key]) for key in ("low", "high"))
        groups = figures.get("groups", images)
        counted = f"{images:,} images" + f" in {groups:,} groups" * (groups < images)
        lines.append(f"On {counted}, the 95% interval of {score.title} is {low} to {high}.")
    if figures.get("left_out"):
        lines.append(
            f"Left out: {figures['left_out']:,} more, since the model has learnt from them, "
            "or from their near copies or group-mates."
        )
    return lines
